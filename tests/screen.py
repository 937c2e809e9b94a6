"""Measure a text report as a terminal of 100 columns shows it."""

import io
import os
import re
from contextlib import contextmanager
from math import ceil
from unittest import mock

from rich.cells import cell_len

from opdoctor import Report
from opdoctor.report.terminal import print_lines
from opdoctor.report.text import report_lines
from opdoctor.text import LANGUAGES


class Terminal(io.StringIO):
    def isatty(self):
        return True


@contextmanager
def reports_made():
    """Those that are turned into JSON meanwhile."""
    reports = []
    with mock.patch.object(Report, "to_dict", autospec=True, side_effect=Report.to_dict) as spy:
        yield reports
    reports += [call.args[0] for call in spy.call_args_list]
    assert reports


def rows_of(report, lang):
    """Commands aside. The terminal itself breaks a word that is longer than a row."""
    terminal = Terminal()
    with mock.patch.dict(os.environ, COLUMNS="100", LINES="50"):
        print_lines([each for each in report_lines(report, lang) if each.wraps], terminal)
    rows = re.sub(r"\x1b\[[\d;]*m", "", terminal.getvalue()).splitlines()
    return sum(max(ceil(cell_len(row) / 100), 1) for row in rows)


def assert_fits(report):
    severities = [each.severity for each in report.findings]
    faults = severities.count("error") or severities.count("warning")
    for lang in LANGUAGES:
        text = report.to_text(lang)
        assert rows_of(report, lang) <= 20 * max(faults, 1), text
        assert max(cell_len(each.text) for each in report_lines(report, lang) if each.wraps) <= 350
        if faults and severities[0] != "note" and not report.inventory:
            assert f"[{report.findings[0].id}]: " in text.partition("\n")[0], text
