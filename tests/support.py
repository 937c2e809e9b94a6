import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent


def opdoctor(*arguments, environ=None, **options):
    """Run the command as a user would."""
    return subprocess.run(
        [sys.executable, "-m", "opdoctor", *map(os.fspath, arguments)],
        env={**os.environ, **(environ or {})},
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def report_of(*arguments, **options):
    done = opdoctor(*arguments, "--format", "json", **options)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "fail")
    return report


def ids(report, *severities):
    """Of a JSON report or a `Report`."""
    findings = (report if isinstance(report, dict) else report.to_dict())["findings"]
    return [each["id"] for each in findings if not severities or each["severity"] in severities]


def wording(finding):
    fix = finding["fix"]
    return "\n".join([finding["message"], *finding["evidence"], fix["text"], *fix["commands"]])
