"""Compare opdoctor with what really happens to published Windows wheels under Wine.

Prints a table, and exits 1 on a false error, or on a failing set-up without its cause.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from opdoctor.text import read_toml
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

TABLES = read_toml(Path(__file__).with_name("setups.toml"))
ENVIRONMENTS = RUNTIME_ENVIRONMENTS.resolve()
HOME = ENVIRONMENTS / "real-windows"
WINE = Path(__file__).resolve().parents[2] / "scripts/wine"
# Wine binds such an import to a stub, where Windows refuses the load. Its own DLLs have gaps too.
MISSING_FUNCTION = re.compile(
    r"No implementation for (\S+?\.dll)\.\S+ imported from .*site-packages"
)


def fetched(name, command):
    """The folder into which a command, given that folder last, has put something once."""
    if not (folder := HOME / name).exists():
        shutil.rmtree(draft := HOME / f"{name}.draft", ignore_errors=True)
        HOME.mkdir(exist_ok=True)
        subprocess.run([*command, draft], check=True, stdout=sys.stderr)
        draft.rename(folder)
    return folder


def wheel(requirement, platform):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    pip += [
        "--only-binary=:all:",
        f"--platform={platform}",
        "--python-version=3.11",
        requirement,
        "--target",
    ]
    return fetched(f"{requirement}-{platform}", pip)


def link_tree(source, destination, **options):
    shutil.copytree(source, destination, copy_function=os.link, dirs_exist_ok=True, **options)


def make_python(setup, folder):
    """An installation of its own, as conda's, and of hard links."""
    link_tree(ENVIRONMENTS / "windows", folder, ignore=shutil.ignore_patterns("site-packages"))
    (site := folder / "Lib/site-packages").mkdir()
    wheels = [wheel(each, setup.get("platform", "win_amd64")) for each in setup["install"]]
    wheels += [wheel(x, "win_amd64") for group in setup["groups"] for x in TABLES["groups"][group]]
    for each in wheels:
        link_tree(each, site, ignore=shutil.ignore_patterns("bin"))
    if (version := setup.get("msvcp140", "current")) != "current":
        create = ["micromamba", "create", "--yes", "--quiet", "--platform=win-64", "--no-deps"]
        create += ["--channel=conda-forge", f"vc14_runtime={version}", "--prefix"]
        (folder / "msvcp140.dll").unlink()
        os.link(fetched(f"msvc-{version}", create) / "msvcp140.dll", folder / "msvcp140.dll")
    return folder / "python.exe"


def run(command, folder, **variables):
    environ = {**os.environ, "OPENVINO_TELEMETRY_OPTOUT": "1", "CI": "true", **variables}
    return subprocess.run(
        command, cwd=folder, env=environ, input=b"", capture_output=True, check=False
    )


def works(setup, python, **variables):
    done = run(
        [WINE, python, "-c", setup["use"]], python.parent, WINEDEBUG="warn+module", **variables
    )
    lacking = MISSING_FUNCTION.findall(done.stderr.decode(errors="replace"))
    own = {each.name.lower() for each in python.parent.glob("Lib/site-packages/**/*.dll")}
    return done.returncode == 0 and own.isdisjoint(map(str.lower, lacking))


def first_error(done, kept, or_warning=False):
    kept.write_bytes(done.stdout or done.stderr)
    if done.returncode not in (0, 1):
        return "no report"
    findings = json.loads(done.stdout)["findings"]
    errors = [each["id"] for each in findings if each["severity"] == "error"]
    warnings = [f"{each['id']} (warning)" for each in findings if each["severity"] == "warning"]
    return next(iter(errors + warnings * or_warning), None)


def measure(name, setup):
    # Wine prefers its own msvcp140.dll to Microsoft's.
    variables = {"WINEDLLOVERRIDES": "msvcp140=n,b"} if "msvcp140" in setup else {}
    with tempfile.TemporaryDirectory(dir=ENVIRONMENTS) as folder:
        python = make_python(setup, Path(folder, "python"))
        options = ["--python", python, "--format=json"]
        live = run([WINE, "opdoctor", *options], folder, **variables)
        static = run([sys.executable, "-m", "opdoctor", *options], folder)
        return (
            works(setup, python, **variables),
            first_error(live, HOME / f"{name}.live.json"),
            first_error(static, HOME / f"{name}.static.json", setup.get("needs_a_run", False)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="set-ups of setups.toml; by default all")
    names = parser.parse_args().names or TABLES["setup"]
    if unknown := set(names) - set(TABLES["setup"]):
        parser.error(f"no such set-up: {', '.join(sorted(unknown))}")
    print("| Set-up | Under Wine | First error, there | Read from Linux |\n|---|---|---|---|")
    wrong = 0
    for name in names:
        cause = TABLES["setup"][name].get("cause")
        is_working, *errors = measure(name, TABLES["setup"][name])
        rules = [each and each.removesuffix(" (warning)") for each in errors]
        is_right = is_working == (cause is None) and rules == [cause, cause]
        cells = [name, "works" if is_working else "fails", *(each or "none" for each in errors)]
        print("|", " | ".join(cells), "|" + " WRONG" * (not is_right), flush=True)
        wrong += not is_right
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
