"""Where opdoctor keeps what it can make again."""

import os
from collections.abc import Mapping
from pathlib import Path


def cache_folder(environ: Mapping[str, str], kind: str) -> Path:
    home = environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME")
    home = home or os.path.expanduser("~/.cache")
    return Path(os.path.realpath(home), "opdoctor", kind)
