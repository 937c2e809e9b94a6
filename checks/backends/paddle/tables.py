"""The custom ops that the probe found in Paddle."""

from __future__ import annotations

import re
from typing import NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.privacy import excerpt
from opdoctor.text import Text

from ...stages.registration.listing import listing_of
from . import say
from .backend import BACKEND


class CustomOp(NamedTuple):
    name: str
    library: Library | None
    """None for one that an import brought."""
    inputs: list[str]
    attrs: list[str]
    outputs: list[str]
    in_place: int
    has_gradient: bool
    bad_function: str = ""
    """Why the Python function that `cpp_extension` writes for it does not compile."""
    bad_gradient: str = ""

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.inputs + self.attrs)}) -> {', '.join(self.outputs)}"


@fact
def custom_ops(case: Case) -> dict[str, CustomOp]:
    if (listing := listing_of(case, BACKEND)) is None:
        return {}
    steps = [
        (None, listing.run.result("host")),
        *((x, listing.added_by(x)) for x in listing.loaded),
    ]
    return {
        name: CustomOp(name, library, **facts)
        for library, step in steps
        for name, facts in (step["ops"] if step else {}).items()
    }


def paddle_says(message: str) -> Text:
    """Without the advice, the hint and the source line that it adds to each."""
    first = re.split(
        r"\s*(?:\[Hint:|\(at |Please |Supported data)", message.rpartition("what():")[2]
    )[0]
    return say("paddle-says", message=excerpt(" ".join(first.split()), 300))
