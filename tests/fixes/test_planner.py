"""Fixes are made from actions, so that they can be merged and their conflicts seen."""

import sys
from contextlib import ExitStack

from opdoctor.decide import decide
from opdoctor.diagnosis.actions import Install, Rebuild, SetVariable
from opdoctor.diagnosis.case import Case, Options
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.diagnosis.inputs import Inputs
from opdoctor.fixes.planner import plan_fixes
from opdoctor.target.target import choose_target
from opdoctor.text import say


def planned(*actions):
    """One error for each action, all about one library."""
    fixes = (Fix(say("none"), actions=(action,)) for action in actions)
    state = decide(
        [Finding("x", "load", say("none"), fix, f"s{at}", "a.so") for at, fix in enumerate(fixes)]
    )
    target = choose_target(static=True, target=None, python=sys.executable, host=None, sysroot=None)
    plan_fixes(state, [Case(Inputs(), target, Options(), ExitStack())])
    return state.findings


def test_two_fixes_install_one_release():
    first, second = planned(Install("acme", ">=1.5"), Install("acme", "<2"))
    assert first.fix.commands == second.fix.commands
    assert first.fix.commands[0].endswith("pip install 'acme<2,>=1.5'")


def test_installs_that_exclude_each_other_give_no_command():
    first, second = planned(Install("acme", ">=2"), Install("acme", "<2"))
    assert (first.fix.commands, second.fix.commands) == ((), ())
    assert "a fix needs acme<2" in first.fix.text


def test_opposite_flags_and_values_are_seen_to_conflict():
    for pair in (
        (Rebuild(("-std=c++17",)), Rebuild(("-std=c++20",))),
        (SetVariable("A", "1"), SetVariable("A", None)),
    ):
        first, second = planned(*pair)
        assert "that for s1" in first.evidence[0]
        assert "that for s0" in second.evidence[0]


def test_lists_and_other_flags_do_not_conflict():
    findings = planned(
        SetVariable("P", "/a b", prepends=True),
        SetVariable("P", "/c", prepends=True),
        Rebuild(("-std=c++17",)),
        Rebuild(("-DX=1",)),
    )
    assert [each.evidence for each in findings] == [()] * 4
    assert findings[0].fix.commands == ("""export P='/a b'"${P:+:$P}\"""",)
