"""Many small scripts on one plugin, each judged by opdoctor and then really run."""

import json
import subprocess
from pathlib import Path

from support import report_of, wording

# The framework is imported once, and each script runs in a copy of that process.
_RUN_EACH = """
import json, os, runpy, sys
sys.path.insert(0, os.getcwd())
failed = {}
for script in sys.argv[1:]:
    if (pid := os.fork()) == 0:
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException as error:
            print(script, type(error).__name__, error, file=sys.stderr, flush=True)
            os._exit(1)
        os._exit(0)
    failed[script] = os.waitpid(pid, 0)[1] != 0
print(json.dumps(failed))
"""


def hold_to_the_runtime(python, modules, start, scripts):
    """`scripts` has for each body the severity that is expected, and words of the finding."""
    names = {f"app{at}.py": body for at, body in enumerate(scripts)}
    for name, body in names.items():
        Path(name).write_text(f"{start}\n{body}\n")
    command = [python, "-c", f"import {modules}\n{_RUN_EACH}", *names]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    failed = json.loads(done.stdout.splitlines()[-1])
    findings = report_of("check", *names, "--python", python)["findings"]
    wrong = []
    for name, body in names.items():
        severity, _, words = scripts[body].partition(": ")
        own = [each for each in findings if Path(each["path"] or "").name == name]
        got = [each["severity"] for each in own]
        is_told = all(words in wording(each) for each in own)
        if (
            got != [severity] * bool(severity)
            or not is_told
            or failed[name] != (severity == "error")
        ):
            said = [line for line in done.stderr.splitlines() if line.startswith(name)]
            wrong.append((body, scripts[body], [*map(wording, own)], got, failed[name], said))
    assert not wrong, "\n\n".join(map(str, wrong))
