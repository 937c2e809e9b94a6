"""Score reports against the truth, by the rules of docs/real-packages.md."""

import os
import re
from collections import Counter
from typing import NamedTuple

from rows import ROWS

MODES = ("static", "live")
BARE = "undefined-symbol"
# A cause that holds for the whole wheel accounts for each of its libraries.
OF_THE_WHOLE = (
    "cpu-gpu-build-mismatch",
    "framework-version-skew",
    "installed-files-missing",
    "python-version-mismatch",
    "wrong-architecture",
    "wrong-platform",
)


class Score(NamedTuple):
    outcome: str
    """`clean`, `noisy`, `named`, `hedged` (named in a warning), `miss` or `false alarm`."""
    shown: str
    false_alarms: list
    remarked: list
    """Libraries whose cause is named only among the steps that were skipped."""
    unexplained: list


def score(row, truth, report):
    findings = [each for each in report["findings"] if each["severity"] != "note"]
    errors = [each for each in findings if each["severity"] == "error"]
    failing = {path: failure for path, failure in truth["libraries"].items() if failure}
    sound = truth["libraries"].keys() - failing.keys()
    # A module for another NumPy or Python passes dlopen, and still does not work.
    blamed = {each["path"] for each in errors if each["id"] not in row.causes}
    reported = {name for each in report["findings"] for name in _missing_in(each)}
    others = [
        path
        for path in failing
        if _missing_library(failing[path]) not in reported
        and not _is_explained(row, path, failing, report["findings"])
    ]
    skips = report.get("skipped", [])
    remarked = [path for path in others if _is_remarked_on(path, failing[path], skips)]
    unexplained = [path for path in others if path not in remarked]
    first = findings[0] if findings else None
    if report["verdict"] == "no report":
        outcome = "miss"
    elif truth["package"] is None:
        is_quiet = row.op_package or (report["verdict"] == "pass" and not findings)
        outcome = "false alarm" if errors else "clean" if is_quiet else "noisy"
    elif first and _is_the_cause(row, first) and all(each["id"] != BARE for each in findings):
        outcome = "named" if errors else "hedged"
    else:
        outcome = "miss"
    shown = f"{first['severity']} `{first['id']}`" if first else report["verdict"]
    return Score(outcome, shown, sorted(blamed & sound), remarked, unexplained)


def _is_the_cause(row, finding):
    return finding["id"] in row.causes and row.subject in finding["subject"] + finding["message"]


def _is_explained(row, path, failing, findings):
    """By a finding on it, or on a library that the loader refuses in the same words."""
    name = os.path.basename(path)
    return any(
        each["path"] == path
        or failing.get(each["path"]) == failing[path]
        or name in "\n".join(each["evidence"])
        or (each["id"] in OF_THE_WHOLE and each["id"] in row.causes)
        for each in findings
        if each["id"] != BARE
    )


def _is_remarked_on(path, failure, skips):
    """By name, and with the library that the loader misses, a missing link, or another processor."""
    cause = _missing_library(failure) or ("not linked" if "undefined symbol" in failure else "NPU")
    return any(
        os.path.basename(path) in each["reason"] and cause in each["reason"] for each in skips
    )


def _missing_in(finding):
    more = re.findall("missing as well: (.*)", "\n".join(finding["evidence"]))
    return [finding["subject"], *", ".join(more).split(", ")]


def _missing_library(failure):
    found = re.match(r"([^/\s]+): cannot open", failure)
    return found and found[1]


def print_scores(results):
    """Returns whether there was a false alarm, a live miss or noise, or a mislabelled row."""
    totals, faults = {mode: Counter() for mode in MODES}, []
    print("| Row | Package | Set-up | Libraries | Fail | Truth | Static | Live |")
    print("|---" * 8 + "|")
    for name, result in results.items():
        row, truth = ROWS[name], result["truth"]
        if bool(truth["package"]) != bool(row.causes):
            faults.append(f"{name}: not as packages.toml says: {truth['package'] or 'it works'}")
        scores = {mode: score(row, truth, result[mode]) for mode in MODES}
        print(_table_row(row, result, scores.values()))
        for mode, each in scores.items():
            totals[mode].update(_counts(truth, each))
            faults += [f"{name}, {mode}: an error on {path}" for path in each.false_alarms]
            if each.outcome == "false alarm" or (
                mode == "live" and each.outcome in ("miss", "noisy")
            ):
                faults.append(f"{name}, {mode}: {each.outcome}, {each.shown}")
        if len(unexplained := scores["live"].unexplained) > row.unexplained:
            faults += [f"{name}, live: no cause for {path}" for path in unexplained]
    print("\n| | Static | Live |\n|---|---|---|")
    for key in totals["live"]:
        print(f"| {key} | {totals['static'][key]:d} | {totals['live'][key]:d} |")
    print("", *faults, sep="\n")
    return bool(faults)


def _counts(truth, scored):
    failures = list(truth["libraries"].values())
    return {
        "Packages that work": truth["package"] is None,
        "with an error": scored.outcome == "false alarm",
        "with a warning, or incomplete": scored.outcome == "noisy",
        "Packages that fail": truth["package"] is not None,
        "cause named in an error": scored.outcome == "named",
        "cause named in a warning": scored.outcome == "hedged",
        "missed": scored.outcome == "miss",
        "Libraries that load": failures.count(None),
        "with a false error": len(scored.false_alarms),
        "Libraries that fail": len(failures) - failures.count(None),
        "cause named only beside a skipped step": len(scored.remarked),
        "with no named cause": len(scored.unexplained),
    }


def _table_row(row, result, scores):
    truth = result["truth"]
    failures = list(truth["libraries"].values())
    cells = [
        row.name,
        result.get("version", ""),
        row.about,
        len(failures),
        len(failures) - failures.count(None),
        "not loadable" if row.op_package else "fails" if truth["package"] else "works",
        *(
            f"**{each.outcome}**: {each.shown}"
            if each.outcome in ("miss", "false alarm")
            else each.shown
            for each in scores
        ),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"
