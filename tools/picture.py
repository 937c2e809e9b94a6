"""Print, as SVG, what the bare command shows on a terminal in FOLDER with its .venv active."""

import io
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

COLUMNS = 100
# rich's own frame fetches a font.
FRAME = """<svg xmlns="http://www.w3.org/2000/svg" xml:space="preserve"
 viewBox="0 0 {width} {height}">
<style>
text {{ font-family: Menlo, Consolas, "DejaVu Sans Mono", monospace; font-size: {char_height}px }}
{styles}
</style>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{matrix}
</g>
</svg>
"""


def on_a_terminal(folder: Path, lang: str) -> str:
    venv = folder / ".venv"
    path = os.pathsep.join((str(venv / "bin"), os.environ["PATH"]))
    environ = {"VIRTUAL_ENV": str(venv), "PATH": path, "TERM": "xterm", "COLUMNS": str(COLUMNS)}
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "opdoctor", "--lang", lang], b""
    with subprocess.Popen(command, cwd=folder, env={**os.environ, **environ}, stdout=theirs) as run:
        os.close(theirs)
        with suppress(OSError):  # The other end has closed.
            while part := os.read(ours, 4096):
                shown += part
    if run.returncode != 1:
        sys.exit(f"opdoctor found no fault in {venv}")
    return shown.decode().replace("\r\n", "\n").rstrip()


def as_svg(shown: str) -> str:
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.from_ansi(f"$ opdoctor\n{shown}"))
    svg = console.export_svg(title="", theme=MONOKAI, code_format=FRAME, unique_id="r")
    # rich fits a run of text to its number of characters, which squeezes Chinese.
    return re.sub(r' (?:textLength|clip-path)="[^"]*"', "", svg)


if __name__ == "__main__":
    print(as_svg(on_a_terminal(Path(sys.argv[1]), sys.argv[2])), end="")
