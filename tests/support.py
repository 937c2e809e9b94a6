import json
import os
import pty
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

from opdoctor.cli.group import cli
from opdoctor.text import read_toml

REPOSITORY = Path(__file__).parent.parent
REPORT_SCHEMA = json.loads((files("opdoctor.report") / "schema.json").read_text())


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


def report_of(*arguments, environ=None):
    """The JSON report, from the command run in this process to spare its start-up."""
    done = CliRunner().invoke(cli, [*map(os.fspath, arguments), "--format", "json"], env=environ)
    assert done.exit_code in (0, 1), done.output
    report = json.loads(done.output)
    jsonschema.Draft202012Validator(REPORT_SCHEMA).validate(report)
    assert done.exit_code == (report["verdict"] == "fail")
    return report


def ids(report, *severities):
    """Of a JSON report or a `Report`."""
    findings = (report if isinstance(report, dict) else report.to_dict())["findings"]
    return [each["id"] for each in findings if not severities or each["severity"] in severities]


def wording(finding):
    fix = finding["fix"]
    return "\n".join([finding["message"], *finding["evidence"], fix["text"], *fix["commands"]])


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    environ = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
    command = [sys.executable, "-m", "opdoctor", *arguments]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environ):
        os.close(theirs)
        shown = b""
        with (
            open(ours, "rb", buffering=0) as terminal,
            pytest.raises(OSError, match="Input/output"),
        ):
            while True:
                shown += terminal.read(4096)
    return shown.decode()


def log_examples():
    files = sorted((REPOSITORY / "tests" / "explain").glob("messages*.toml"))
    return [example for each in files for example in read_toml(each)["examples"]]
