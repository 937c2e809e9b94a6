"""Break an environment of real packages, paste the plan, and see the real program work."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from opdoctor.text import read_toml

OPDOCTOR = str(Path(sys.executable).with_name("opdoctor"))
MAKERS = {
    "uv": f'uv venv -q --python "{sys.executable}" env',
    "pip": f'"{sys.executable}" -m venv env',
    "conda": "micromamba create -q -y --no-pyc -p ./env -c conda-forge python=3.11 pip $conda",
}
# The environment's own installer would leave the same files; uv is many times quicker.
FUNCTIONS = """
add() { uv pip install -q --python env/bin/python "$@"; }
force() { add --no-deps "$@"; }
remove() { uv pip uninstall -q --python env/bin/python "$@"; }
pip() { env/bin/python -m pip -q "$@"; }
"""
DECLARED = """
from importlib.metadata import distributions
for each in distributions(): print(each.metadata["Name"], each.version)
"""


class Scene:
    def __init__(self, folder: Path, row: dict) -> None:
        self.folder, self.row = folder, row
        self.python = str(folder / "env/bin/python")
        self.environ = os.environ | {"PYTHONUSERBASE": str(folder / "user")}
        self.environ |= {k: v.format(folder=folder) for k, v in row.get("variables", {}).items()}

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        options = {"cwd": self.folder, "env": self.environ, "capture_output": True, "text": True}
        return subprocess.run(command, check=False, **options)

    def paste(self, commands: list[str]) -> subprocess.CompletedProcess[str]:
        """Into one shell, whose variables then stay."""
        done = self.run("bash", "-ec", "\n".join([*commands, "env -0 > variables"]))
        if not done.returncode:
            settings = (self.folder / "variables").read_text().split("\0")
            self.environ = dict(each.split("=", 1) for each in settings if each)
        return done

    def use(self) -> subprocess.CompletedProcess[str]:
        return self.run(self.python, "-c", self.row["use"])

    def examine(self, *flags: str) -> tuple[int, dict, str]:
        """The status, the JSON and the text."""
        (file := self.folder / "report.json").write_text("")
        done = self.run(OPDOCTOR, "--python", self.python, "--also", f"json={file}", *flags)
        return done.returncode, json.loads(file.read_text() or "{}"), done.stdout + done.stderr

    def versions(self) -> set[str]:
        return set(
            self.run(self.python, "-c", DECLARED).stdout.lower().replace("_", "-").splitlines()
        )

    def unmet(self) -> set[str]:
        lines = self.run("uv", "pip", "check", "--python", self.python).stderr.splitlines()
        return {line for line in lines if line.endswith("` is installed")}


def last_line(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("\n")[2][:200]


def cure(scene: Scene, flags: list[str], show: bool) -> tuple[list[str], str]:
    """The plan's commands, and `cured` or what went wrong."""
    row = scene.row
    maker = MAKERS[row.get("made_by", "uv")]
    script = f"conda='{row.get('conda', '')}'\n{maker}\n{FUNCTIONS}\n{row['broken_by']}"
    if (built := scene.run("bash", "-ec", script)).returncode:
        return [], f"not built: {last_line(built)}"
    if scene.use().returncode == 0:
        return [], "not broken"
    before, unmet = scene.versions(), scene.unmet()
    status, report, text = scene.examine(*flags)
    print(text * show, end="", file=sys.stderr)
    plan = report.get("plan") or {"commands": []}
    commands = plan["commands"]
    if status != 1 or not commands:
        return commands, f"status {status}" if status != 1 else "no command"
    if flags and scene.versions() != before:
        return commands, "WORSE: --try changed the environment"
    if (pasted := scene.paste(commands)).returncode:
        return commands, f"the plan fails: {last_line(pasted)}"
    moved = {each.split()[0] for each in before - scene.versions()}
    if lost := moved.intersection(row.get("stays", ())) or scene.unmet() - unmet:
        return commands, f"WORSE: {', '.join(sorted(lost))}"
    if (used := scene.use()).returncode:
        return commands, f"still fails: {last_line(used)}"
    _, after, text = scene.examine()
    if after.get("verdict") != "pass":
        print(text * show, end="", file=sys.stderr)
        return commands, f"works, but the second verdict is {after.get('verdict')}"
    if flags and not plan["verified"]:
        return commands, f"cured, not verified: {plan['text'][-200:]}"
    return commands, "cured, verified" if flags else "cured"


def main() -> int:
    rows = read_toml(Path(__file__).with_suffix(".toml"))
    parser = argparse.ArgumentParser(prog="scripts/real-environments", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="NAME", help="such as 'torch-*'")
    parser.add_argument("--try", dest="tries", action="store_true", help="pass it to opdoctor")
    parser.add_argument("--show", action="store_true", help="print each report")
    options = parser.parse_args()
    names = [name for name in rows if any(fnmatch(name, e) for e in options.patterns or ["*"])]
    if not names:
        parser.error(f"no such environment; there are {', '.join(rows)}")
    print("| Environment | Plan | Result |\n|---|---|---|")
    results = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            scene = Scene(Path(folder), rows[name])
            commands, result = cure(scene, ["--try"] * options.tries, options.show)
        shown = "; ".join(commands).replace(scene.python, "PYTHON").replace(f"{folder}/", "")
        print(f"| {name} | `{shown}` | {result} |", flush=True)
        results.append(result)
    cured = sum(each.startswith("cured") for each in results)
    print(f"\n{cured} of {len(results)} cured")
    return int(cured < 0.9 * len(results) or any(each.startswith("WORSE") for each in results))


if __name__ == "__main__":
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each import would compile anew.
    sys.exit(main())
