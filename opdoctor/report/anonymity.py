"""Take out of a text to be posted who its author is, and on which machine."""

from __future__ import annotations

import json
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from ..privacy import command_without_secrets, expansion, other_users, without_secrets

_SLASH = r"(?:[/\\]|%2[Ff]|%5[Cc]){1,4}"
_NAME = r"(?:(?!%2[Ff]|%5[Cc])[^\s/\\:'\"`;,<>()\[\]$，。、）…])+"
# Where a name stands whoever it is, since a log may be from another machine.
_ANYONE = re.compile(
    rf"((?:{_SLASH}|(?<![\w.-]))(?:home\d?|Users){_SLASH}|(?i:\b[a-z]:?{_SLASH}users){_SLASH}"
    rf"|/run/media/|\bpytest-of-|/_bazel_|\btorchinductor_)"
    rf"(?:{_NAME}(?: [A-Z]\w*\.?){{1,2}}(?=[/\\])|{_NAME})"
)
_PROMPT = re.compile(r"(?<![\w.-])[\w.-]{1,40}@[\w.-]{1,80}(?=:[~/]\S{0,200}[$#]| \S{1,80}\][$#])")
# These identify nobody, and are ordinary words in paths and messages.
_NOBODY = {"", "root", "user", "localhost", "linux", "ubuntu", "debian", "nvidia", "python"}


class Anonymiser:
    """Hides secrets, and this machine's home folder, user name and host name."""

    def __init__(self) -> None:
        homes = {os.environ.get(name, "") for name in ("HOME", "USERPROFILE")}
        users = {os.environ.get(name, "") for name in ("USER", "USERNAME", "LOGNAME", "SUDO_USER")}
        with suppress(ImportError, KeyError):  # No table on Windows; no entry in a container.
            import pwd

            account = pwd.getpwuid(os.getuid())
            homes.add(account.pw_dir)
            users.add(account.pw_name)
        users |= other_users
        homes |= {os.path.realpath(home) for home in homes if home}
        users |= {name for home in homes for name in re.findall(r"/(?:home|Users)/([^/]+)", home)}
        users |= {re.sub(r".*\\|@.*", "", user) for user in users}  # Without the domain.
        hosts = {platform.node(), os.environ.get("HOSTNAME", "")}
        hosts |= {host.partition(".")[0] for host in hosts}
        folders = (re.split(r"[/\\]+", home.rstrip("/\\")) for home in homes)
        spelt = (_SLASH.join(map(_spelt, parts)) for parts in folders if len(parts) > 1)
        self._home = re.compile(rf"(?<![\w.]{{2}})(?<![/\\]){_any_of(spelt)}(?![\w-]|\.\w)")
        self._host, self._user = map(_as_a_word, (hosts, users))

    def __call__(self, text: str) -> str:
        return self._without_names(self._home.sub("~", without_secrets(text)))

    def command(self, command: str) -> str:
        """A shell reads `~` only at the start of a bare word, or of a variable's value."""

        def home(found: re.Match[str]) -> str:
            before, after = found.string[: found.start()], found.string[found.end() :]
            spelt = expansion("HOME", before)
            starts = re.search(r"(?:^|\s|^(?:export )?\w+=)\Z", before)
            is_whole = re.match(r"$|[/ ]|\\\w", after)
            return "~" if starts and is_whole and spelt == '"$HOME"' else spelt

        return self._without_names(self._home.sub(home, command_without_secrets(command)))

    def _without_names(self, text: str) -> str:
        text = _ANYONE.sub(r"\1<user>", _PROMPT.sub("<user>@<host>", text))
        return self._user.sub("<user>", self._host.sub("<host>", text))


def _spelt(name: str) -> str:
    """As it stands in a URL, in JSON, or quoted for a shell."""
    spellings = {name, quote(os.fsencode(name)), json.dumps(name)[1:-1]}
    spellings |= {name.replace(" ", "\\ "), name.replace("'", "'\"'\"'")}
    return _any_of(map(re.escape, spellings))


def _as_a_word(names: Iterable[str]) -> re.Pattern[str]:
    # A short name in another case is likelier to be another word.
    spelt = (
        f"(?i:{_spelt(name)})" if len(name) > 4 else _spelt(name)
        for name in names
        if name.lower() not in _NOBODY
    )
    start = r"(?:(?<![A-Za-z0-9<$])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nt]))"
    return re.compile(rf"{start}{_any_of(spelt)}(?![A-Za-z0-9])")


def _any_of(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(patterns, key=len, reverse=True) or ['(?!)'])})"
