"""Tell a failure that the machine's limits caused from one that a plugin or a runtime did."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..text import Catalogue, Text

# Now, since there may be no memory or descriptor left for it when it is needed.
try:
    import resource
except ImportError:  # Windows
    resource = None  # type: ignore[assignment]

say = Catalogue(__file__, "messages.toml")

_NO_MEMORY = (
    r"(?i)\bMemoryError|bad_alloc|out of memory|memory exhausted|not enough memory"
    r"|(cannot|can't|could not|unable to|failed to) allocate(?! memory in static TLS)"
    r"|alloc\w* (still )?fail|failed to map segment|cannot map zero-fill|\bError 12\b"
)
_NO_THREADS = (
    r"(?i)Resource temporarily unavailable|can't start new thread|(cannot|can't) v?fork"
    r"|pthread_create\W* (has )?failed|thread creation failed"
)
_NO_ROOM = r"No space left on device|Disk quota exceeded|WinError 112\]"
# The second and third are how GCC and Clang report the end of a program of theirs.
_KILLED = r"\bSIG(KILL|TERM)\b|Killed signal terminated|command: Killed"


class _Limit(NamedTuple):
    resource: str
    option: str
    unit: int
    """Of bash's `ulimit`."""
    signs: str | None
    """What a program says when it meets the limit."""
    tight_below: int = 0
    """Below this, sound code is known to crash or hang without a word."""

    def named(self, value: int) -> Text:
        return say(f"limit-{self.option}", value=value // self.unit)


_LIMITS = (
    _Limit("RLIMIT_AS", "v", 1024, _NO_MEMORY, 3 << 30),
    _Limit("RLIMIT_DATA", "d", 1024, _NO_MEMORY, 3 << 29),
    _Limit("RLIMIT_NOFILE", "n", 1, r"Too many open files|\bError 24\b", 64),
    _Limit("RLIMIT_FSIZE", "f", 1024, r"SIGXFSZ|File size limit exceeded|File too large"),
    _Limit("RLIMIT_CPU", "t", 1, rf"SIGXCPU|CPU time limit exceeded|{_KILLED}"),
    _Limit("RLIMIT_STACK", "s", 1024, None, 2 << 20),
    _Limit("RLIMIT_NPROC", "u", 1, None, 64),
)


def hindrance_in(said: str) -> Text | None:
    """What hindered a program, going by what it said. Only that line is quoted, not its advice."""
    for signs, cause in _causes():
        if line := next((each for each in said.splitlines() if re.search(signs, each)), None):
            return say("hindered", cause=cause, symptom=line.strip())
    return None


def hindrance_behind(error: BaseException) -> Text | None:
    """The same for an exception in opdoctor's own process."""
    said = f"{type(error).__name__}: {error}".removesuffix(": ")
    found = hindrance_in(said)
    if found is None and isinstance(error, MemoryError):
        return say("hindered", cause=say("no-memory"), symptom=said)
    return found


def tight_limits() -> list[Text]:
    return [limit.named(value) for limit, value in _in_force() if value < limit.tight_below]


def memory_caveat() -> Text | None:
    """For a crash under a wide limit, which one large allocation may still have met."""
    limits = [limit.named(value) for limit, value in _in_force() if limit.signs == _NO_MEMORY]
    return say("ran-under", limits=limits) if limits else None


def _causes() -> Iterator[tuple[str, Text]]:
    for limit, value in _in_force():
        if limit.signs:
            yield limit.signs, limit.named(value)
    # Each thread takes address space for its stack.
    yield _NO_THREADS, next(iter(tight_limits()), say("no-processes"))
    yield _NO_ROOM, say("no-room")
    yield r"WinError (8|14|1455)\]", say("no-memory")  # The last: the paging file is too small.
    yield _KILLED, say("killed")


def _in_force() -> Iterator[tuple[_Limit, int]]:
    if resource is None:
        return
    for limit in _LIMITS:
        value = resource.getrlimit(getattr(resource, limit.resource))[0]
        if value != resource.RLIM_INFINITY:
            yield limit, value
