"""Commands for PowerShell keep their words whole, and text in them runs nothing."""

import json
import os
import subprocess
import sys

import pytest
from support import REPOSITORY

from opdoctor.shells import POWERSHELL

AWKWARD = [
    "", "a b", "it's", "$(New-Item sprung)", "`$x`", 'say "hi"', "’; New-Item sprung; ‘",
    "”; New-Item sprung; “", "$x’; New-Item sprung #", "a;b", "a,b", "@a", "#a", "{a}", "(a)", "a|b", "a&b",
    "torch>=2.1,<3", "x[cuda]==1.0", "-Wl,-z", "-DA.b=1", "-I:x", "1.10", "1kb", "0x10", "%PATH%", "中文",
    "a\nb", "\x1b[31m$x", "\u202e", "C:\\Program Files\\x", "torch==2.5.1+cpu",
]  # fmt: skip
SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ.get('V'), os.getcwd()]))"


@pytest.mark.parametrize(
    ("words", "variables", "spelt"),
    [
        (["C:\\env\\python.exe", "-m", "pip"], [], "C:\\env\\python.exe -m pip"),
        (["C:\\My Env\\python.exe", "torch>=2"], [], '& "C:\\My Env\\python.exe" "torch>=2"'),
        (["pip", "it's $5"], [("A", "1")], "$env:A = \"1\"; pip 'it''s $5'"),
        (["x", "$a\n"], [], 'x "`$a$([char]0xa)"'),
    ],
)
def test_spelling(words, variables, spelt):
    assert POWERSHELL.line(words, variables) == spelt


@pytest.mark.slow
def test_in_a_real_powershell(work):
    folder = work / "a [b] '$(c)'"
    folder.mkdir()
    (python := folder / "my python").symlink_to(sys.executable)
    show = [str(python), "-c", SHOW]
    shown, failing = POWERSHELL.line(show), POWERSHELL.line([str(python), "-c", "exit(1)"])
    (work / "[old]").touch()
    POWERSHELL.script(folder / "steps", [show, [str(python), "-c", "exit(1)"], show])
    lines = [
        POWERSHELL.line([*show, *AWKWARD]),
        *(POWERSHELL.line(show, [("V", each)]) for each in AWKWARD[1:]),
        POWERSHELL.export([("V", "$last", False), ("V", "C:\\it's", True)]),
        POWERSHELL.in_folder(str(folder), shown),
        POWERSHELL.unset("V"),
        POWERSHELL.then(failing, shown),
        POWERSHELL.then(shown, POWERSHELL.rename("[old]", "$new")),
        POWERSHELL.line([str(folder / "steps.ps1")]),
    ]
    (work / "pasted.ps1").write_text("\n".join(lines), encoding="utf-8-sig")
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    done = subprocess.run(
        [REPOSITORY / ".envs/powershell/bin/pwsh", "-NoProfile", "-File", "pasted.ps1"],
        env={
            **os.environ,
            **quiet,
            "HOME": str(work),
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        },
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stderr == ""
    assert list(map(json.loads, done.stdout.splitlines())) == [
        [AWKWARD, None, str(work)],
        *([[], each, str(work)] for each in AWKWARD[1:]),
        [[], "C:\\it's;$last", str(folder)],
        [[], None, str(work)],
        [[], None, str(folder)],
    ]
    assert [(work / each).exists() for each in ("sprung", "$new")] == [False, True]
