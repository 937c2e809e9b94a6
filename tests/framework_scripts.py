"""Many small scripts on one plugin, each judged by opdoctor and then really run. What a failure prints is explained."""

import json
import subprocess
from pathlib import Path

from support import ids, report_of, wording

from opdoctor import explain

# The framework is imported once, and each script runs in a copy of that process.
_RUN_EACH = """
import json, os, runpy, sys, traceback
sys.path.insert(0, os.getcwd())
failed = {}
for script in sys.argv[1:]:
    if (pid := os.fork()) == 0:
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException:
            with open(script + ".log", "w") as log:
                traceback.print_exc(file=log)
            os._exit(1)
        os._exit(0)
    failed[script] = os.waitpid(pid, 0)[1] != 0
print(json.dumps(failed))
"""


def hold_to_the_runtime(python, modules, start, scripts, *options):
    """`scripts` has for each body the severity that is expected, and words of the finding."""
    names = {f"app{at}.py": body for at, body in enumerate(scripts)}
    for name, body in names.items():
        Path(name).write_text(f"{start}\n{body}\n")
    command = [python, "-c", f"import {modules}\n{_RUN_EACH}", *names]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    failed = json.loads(done.stdout.splitlines()[-1])
    findings = report_of("check", *names, *options, "--python", python)["findings"]
    wrong = []
    for name, body in names.items():
        severity, _, words = scripts[body].partition(": ")
        own = [each for each in findings if Path(each["path"] or "").name == name]
        got = [each["severity"] for each in own]
        is_told = all(words in wording(each) for each in own)
        log = Path(f"{name}.log").read_text() if failed[name] else ""
        # Python's own complaint about a function's arguments says nothing of an op.
        if log and not (ids(explain(log), "error") or log.splitlines()[-1].startswith("TypeError")):
            wrong.append(("not explained", log[-500:]))
        is_right = got == [severity] * bool(severity) and failed[name] == (severity == "error")
        if not (is_right and is_told):
            wrong.append((body, scripts[body], [*map(wording, own)], got, log[-300:]))
    assert not wrong, "\n\n".join(map(str, wrong))
