"""Compare `opdoctor check`, static and live, with what really happens to published packages.

Prints the table of docs/real-packages.md, and exits 1 on a false alarm, a live miss, or a
live warning or `incomplete` for a package that works.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import HOME, ROWS, prepare
from scores import print_scores

MOST_SECONDS = 600
MODES = {"static": ["--static"], "live": []}
# Not opdoctor's own pattern, so that a library which it overlooks still counts.
LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|pyd)$")


def libraries_of(row):
    paths = (path for path in row.folder.rglob("*") if LIBRARY.search(path.name))
    return sorted(str(path) for path in paths if path.is_file() and not path.is_symlink())


def truth_of(row, folder):
    libraries = libraries_of(row)
    if row.op_package:
        return {"package": None, "libraries": dict.fromkeys(libraries)}
    result, probe = Path(folder, "truth.json"), Path(__file__).with_name("truth_probe.py").resolve()
    for code in (f"import {row.module}\n{row.use}", ""):
        earlier = json.loads(result.read_text())["package"] if result.exists() else None
        command = [row.python, probe, result, code, *libraries]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if done.returncode == 0:  # If the import ends the process, the libraries are tried without.
            break
    truth = json.loads(result.read_text())
    return {**truth, "package": earlier or truth["package"]}


def report_of(row, options, folder):
    command = [sys.executable, "-m", "opdoctor", "check", row.folder, "--python", row.python]
    command = ["timeout", str(MOST_SECONDS), *command, *options, "--format", "json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if done.returncode not in (0, 1):
        return {
            "verdict": "no report",
            "findings": [],
            "output": (done.stdout + done.stderr).decode(),
        }
    return json.loads(done.stdout)


def measure(row):
    prepare(row)
    with tempfile.TemporaryDirectory() as folder:
        reports = {mode: report_of(row, options, folder) for mode, options in MODES.items()}
        return {"version": row.release, "truth": truth_of(row, folder), **reports}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="rows of packages.toml; by default all")
    parser.add_argument("--results", type=Path, default=HOME / "results", help="where to keep them")
    parser.add_argument("--reuse", action="store_true", help="score the kept results again")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    options.results.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in options.names or ROWS:
        kept = options.results / f"{name}.json"
        if not (options.reuse and kept.exists()):
            print(f"Checking {name}", file=sys.stderr, flush=True)
            kept.write_text(json.dumps(measure(ROWS[name]), indent=1))
        results[name] = json.loads(kept.read_text())
    return print_scores(results)


if __name__ == "__main__":
    sys.exit(main())
