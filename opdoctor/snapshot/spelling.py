"""Spell the paths in a report as the recorded machine does."""

from __future__ import annotations

from typing import TypeVar

from ..diagnosis.rewriting import rewritten
from ..target.target import Target
from .opening import RecordedFiles

T = TypeVar("T")


def as_spelt_on(snapshot: Target, whole: T) -> T:
    """For outcomes and summaries."""
    files = snapshot.files
    assert isinstance(files, RecordedFiles)

    def without_root(value: object) -> object:
        return files.without_root(value) if isinstance(value, str) else value

    return rewritten(whole, without_root)
