"""The wording, the rule ids, and the pages that are generated from them."""

import ast
import re
from importlib import import_module
from importlib.util import resolve_name
from string import Formatter

import pytest
from support import REPOSITORY

from opdoctor.diagnosis.findings import STAGES
from opdoctor.diagnosis.registry import rules, topics
from opdoctor.text import LANGUAGES, Catalogue, say
from opdoctor_gallery.gallery import all_cases
from opdoctor_gallery.reference import reference_page

CATALOGUES = [
    say,
    *(Catalogue(str(path), path.name) for path in REPOSITORY.glob("opdoctor/*/messages.toml")),
    *(topic.catalogue for topic in topics()),
]
PACKAGES = {"opdoctor": "opdoctor", "checks": "opdoctor_checks", "fixtures": "opdoctor_gallery"}
SOURCES = [path for top in PACKAGES for path in (REPOSITORY / top).rglob("*.py")]


def placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def texts_for(path, tree):
    """Of the catalogue that a module imports as `say`, or else of its own."""
    top, *inner = path.relative_to(REPOSITORY).with_suffix("").parts
    home = ".".join((PACKAGES[top], *inner)).removesuffix(".__init__")
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)):
        if any((alias.asname or alias.name) == "say" for alias in node.names):
            package = ".".join((PACKAGES[top], *inner[:-1]))
            home = resolve_name("." * node.level + (node.module or ""), package)
    return import_module(home).say.tables["text"]


@pytest.mark.parametrize("catalogue", CATALOGUES, ids=lambda each: each.path.parent.name)
def test_every_text_has_both_languages_with_the_same_placeholders(catalogue):
    entries = dict(catalogue.tables["text"])
    for rule, parts in catalogue.tables.get("rule", {}).items():
        entries |= {f"{rule}.{part}": parts[part] for part in ("title", "explanation", "fix")}
    for key, entry in entries.items():
        assert set(entry) - {"shown"} == set(LANGUAGES), key
        assert entry.get("shown", "verbose") == "verbose", key
        assert placeholders(entry["en"]) == placeholders(entry["zh"]), key


def test_every_use_names_a_key_and_fills_its_placeholders():
    checked = 0
    for path in SOURCES:
        tree, texts = ast.parse(path.read_text()), None
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "say":
                first = call.args[0]
                choices = [first.body, first.orelse] if isinstance(first, ast.IfExp) else [first]
                for key in (each.value for each in choices if isinstance(each, ast.Constant)):
                    texts = texts or texts_for(path, tree)
                    template = texts[key]["en"]
                    given = {each.arg for each in call.keywords}
                    assert None in given or placeholders(template) <= given, key  # None is **
                    checked += 1
    assert checked > 300


def test_no_text_is_unused():
    code = "".join(path.read_text() for path in SOURCES)
    # Keys such as f"stage-{stage}" or f"{what}-too-new".
    computed = [
        ".+".join(map(re.escape, re.split(r"\{.*?\}", key)))
        for key in re.findall(r"""f["']([a-z-]*\{[^"]*?\}[a-z-]*)["']""", code)
        if "-" in re.sub(r"\{.*?\}", "", key)
    ]
    quoted = set(re.findall(r"""["']([\w.+-]+)(?=["'])""", code))
    keys = [key for catalogue in CATALOGUES for key in catalogue.tables["text"]]
    unused = [
        key
        for key in keys
        if key not in quoted and not any(re.fullmatch(each, key) for each in computed)
    ]
    assert unused == []


def test_each_id_is_defined_once():
    defined = [rule for catalogue in CATALOGUES for rule in catalogue.tables.get("rule", {})]
    assert sorted(defined) == sorted(set(defined))
    assert {rule.stage for rule in rules().values()} == {*STAGES, "any"}


def test_the_gallery_covers_every_id_up_to_symbols():
    early = {rule.id for rule in rules().values() if rule.stage in STAGES[:3]}
    shown = {case.spec.get("finding") for case in all_cases()}
    assert early <= shown


@pytest.mark.parametrize(("lang", "name"), [("en", "rules.md"), ("zh", "rules.zh.md")])
def test_the_rule_reference_is_current(lang, name):
    """If not, run: python -m opdoctor_gallery.reference docs"""
    assert (REPOSITORY / "docs" / name).read_text() == reference_page(lang)


def test_probe_scripts_suit_python_3_7():
    scripts = [
        path for path in SOURCES if path.name.endswith("_probe.py") or path.parent.name == "child"
    ]
    assert len(scripts) >= 5
    for path in scripts:
        ast.parse(path.read_text(), feature_version=(3, 7))
