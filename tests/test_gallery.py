"""Every case: the broken build really fails and is diagnosed; the others really work and pass."""

import json

import pytest
from screen import assert_fits, reports_made
from support import ids, report_of, wording
from upsetting import judgement, upset

from opdoctor_gallery.gallery import all_cases

GENERAL_TOPICS = ("file", "dependencies", "symbols", "load", "healthy")
SLOW_TO_IMPORT = ("mindspore", "pytorch", "tensorflow")
BUILDS = [
    pytest.param(
        case,
        variant,
        id=f"{case.name}-{variant}",
        marks=[pytest.mark.slow] * case.spec.get("slow", False)
        + [pytest.mark.runtime] * (case.topic not in GENERAL_TOPICS),
    )
    for case in all_cases()
    for variant in case.variants
]


def is_used_later(case, variant):
    """Whether only the long tests run its `use`, which costs an import and tries only the fixture."""
    return variant == "fixed" and case.topic in SLOW_TO_IMPORT and not case.spec.get("slow")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "variant"), [each for each in BUILDS if is_used_later(*each.values)]
)
def test_the_fixed_build_works(case, variant, work, store):
    case.build(variant, work, store)
    used = case.shell(case.spec["use"], variant, work, store)
    assert used.returncode == 0, used.stdout


@pytest.mark.parametrize(("case", "variant"), BUILDS)
def test_case(case, variant, work, store):
    spec, built = case.spec, case.build(variant, work, store)
    statically = [each for each in built.arguments if not each.startswith(("--call", "--inputs="))]
    statically.append("--static")
    with reports_made() as reports:
        live = report_of("check", *built.arguments, environ=built.environ)
        static = report_of("check", *statically, environ=built.environ)
    for report in reports:
        assert_fits(report)
    shown = json.dumps(live, indent=1)
    with upset(case.name):
        upset_static = report_of("check", *statically, environ=built.environ)
    assert judgement(upset_static) == judgement(static)

    if not is_used_later(case, variant):
        used = case.shell(spec["use"], variant, work, store)
        assert (used.returncode != 0) == (variant == "broken"), used.stdout
    assert "overrules" not in shown
    assert "did not foresee" not in shown
    if variant != "broken":
        assert ids(live, "error", "warning") == spec.get("warns", []), shown
        assert live["verdict"] == spec.get("verdict", "pass"), shown
        assert ids(static, "error") == []
        return
    assert ids(live)[:1] == [spec["finding"]], shown
    first = live["findings"][0]
    assert first["severity"] in spec.get("severity", "error")
    assert first["fix"]["verified"] == spec.get("verified", False), shown
    for text in spec["says"]:
        assert text in wording(first)
    if spec.get("static", True):
        assert ids(static)[:1] == [spec["finding"]], json.dumps(static, indent=1)
