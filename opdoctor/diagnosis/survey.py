"""`opdoctor env`: what the topics can tell about a machine, with no plugin at hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..text import Text
from .case import Case
from .collecting import crash_reported
from .findings import Outcome
from .registry import topics


class Section(NamedTuple):
    title: Text
    rows: Sequence[Text]
    data: dict[str, object]
    """The same for the JSON's `environment`."""


def survey(case: Case, outcomes: list[Outcome]) -> list[Section]:
    """The faults that it meets are added to `outcomes`."""
    sections: list[Section] = []
    for step in (step for topic in topics() if topic.survey for step in topic.survey()):
        with crash_reported(outcomes, "dependencies", step.__name__):
            for item in step(case):
                if isinstance(item, Section):
                    sections.append(item)
                else:
                    outcomes.append(item)
    return sections
