"""What the planner asks of whoever knows the published releases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..diagnosis.actions import Install
from ..target.distributions import Distribution
from .solver import Candidate, Need


class Releases:
    """Knows none. Names are those of the installed distributions."""

    def framework_of(self, name: str) -> str | None:
        return None

    def others(self, name: str) -> Sequence[Candidate]:
        """Those that the target can install, the best first."""
        return ()

    def ties_of(self, wheel: Distribution, framework: str) -> Sequence[Need]:
        """What an installed wheel's binaries need of a framework, whatever it declares."""
        return ()

    def install(self, name: str, version: str, moved: Mapping[str, str]) -> Install:
        """In the build that goes with the rest, once the `moved` packages have their versions."""
        return Install(name, f"=={version}")
