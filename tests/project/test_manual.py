"""The manual's links lead somewhere, and its names and command lines exist."""

import re
from difflib import get_close_matches
from urllib.parse import unquote, urlsplit

import click
import pytest
from manual import PAGES, shows
from support import REPOSITORY

from opdoctor.cli.group import cli
from opdoctor.diagnosis.registry import backends, rules
from opdoctor_gallery.error_index import error_index

OWN_FOLDERS = ("opdoctor/", "checks/", "fixtures/", "tests/", "scripts/", "benchmarks/", "docs/")
# What a page writes for a value that must be of a certain kind.
PLACEHOLDERS = {"PID": "1", "S": "1", "N": "1", "[BACKEND]": "cann", "ID": "glibc-too-old"}

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def commands():
    context = click.Context(cli)
    return {name: cli.get_command(context, name) for name in cli.list_commands(context)}


@each_page
def test_links_and_anchors(page):
    for link in (each for each in map(urlsplit, page.links) if not each.scheme):
        path = (page.path.parent / unquote(link.path)).resolve() if link.path else page.path
        assert path.exists(), link.geturl()
        if link.fragment:
            (linked,) = (each for each in PAGES.values() if each.path.samefile(path))
            assert unquote(link.fragment) in linked.anchors, link.geturl()


@each_page
def test_command_lines_parse(page):
    for name, *arguments in filter(None, page.commands):
        if name in ("--help", "--version"):
            continue
        if name.startswith("-"):
            name, arguments = "", [name, *arguments]
        command = commands()[name] if name else cli
        if arguments and "--help" not in arguments:
            words = [PLACEHOLDERS.get(word, word) for word in arguments]
            given = command.make_context(name, words).params
            assert given.get("backend") in (None, *backends()), arguments
            assert set(given.get("ignore") or ()) <= set(rules()), arguments


@each_page
def test_the_files_that_it_names_exist(page):
    for code in (each for each in page.code if each.startswith(OWN_FOLDERS)):
        pattern = re.sub("[A-Z]{3,}", "*", code.split()[0].rstrip("/"))
        assert any(REPOSITORY.glob(pattern)), code


@each_page
def test_no_rule_is_misspelt(page):
    for code in set(page.code) - set(rules()):
        if re.fullmatch(r"[a-z\d]+(-[a-z\d]+)+", code):
            assert not get_close_matches(code, list(rules()), cutoff=0.88), code


def test_the_readme_leads_to_every_page():
    linked = {urlsplit(link).path for link in PAGES["README.md"].links}
    assert {name for name in PAGES if name.startswith("docs/")} <= linked
    assert {f"docs/runtimes/{name}.md" for name in backends()} <= linked


def test_every_command_and_option_is_in_the_reference():
    words = set(re.findall(r"[\w-]+", " ".join(PAGES["docs/usage.md"].code)))
    for name, command in {"opdoctor": cli, **commands()}.items():
        options = (each for each in command.params if isinstance(each, click.Option))
        assert {name, *(max(each.opts, key=len) for each in options)} <= words


def test_the_index_of_errors_is_current():
    """If not, run: python -m opdoctor_gallery.reference docs"""
    assert PAGES["docs/errors.md"].path.read_text(encoding="utf-8") == error_index()


def test_only_dots_excuse_a_difference_from_the_output_shown():
    assert shows("...\nb ... d\n", "a\nb c d\n")
    assert not shows("b ... d\n", "a\nb c d\n")
    assert not shows("a\nb ...\n", "a\nc\nb d\n")
