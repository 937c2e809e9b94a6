"""Microsoft's decorated C++ names, in the spelling that the other demanglers use."""

from __future__ import annotations

import math
import re

_LONGEST_TRIAL = 50_000_000
_OPENS_A_PART = r"\?\$|[PQA]6|[PQ]8|\?\d?\?"
_NO_REFERENCE = r"[a-z]\w*|\$\d|(?<!_)[WP][46]"
_STRING = "?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@"
_CONVENTION = r"__(?:cdecl|stdcall|thiscall|fastcall|vectorcall|clrcall) ?"
_SPELLINGS = (
    (r"^(?:\[thunk\]: ?)?(?:(?:public|protected|private): )?(?:static |virtual )?", ""),
    (r"\b(?:class|struct|union|enum) | __ptr64", ""),
    (r"\b__int64\b", "long long"),
    (r"\(void\)", "()"),
    (r" (?=[*&])", ""),
    (r"(?<=[*&])(?=const\b)", " "),
    (r"`anonymous namespace'", "(anonymous namespace)"),
    (r"^const (.*)::`vftable'.*", r"vtable for \1"),
)


def may_explode(name: str) -> bool:
    """A digit can repeat an earlier part, so the digits of nested parts multiply.

    The product is largest if every part lies in the one before, and each has as many digits.
    """
    codes = name.replace(_STRING, "")
    parts = 1 + len(re.findall(_OPENS_A_PART, codes))
    digits = sum(map(str.isdigit, re.sub(_NO_REFERENCE, "", codes)))
    return math.log(len(name)) + parts * math.log1p(digits / parts) > math.log(_LONGEST_TRIAL)


def in_common_spelling(text: str) -> str:
    """Without what only MSVC records: the access, the convention, and the type of the result."""
    for pattern, plain in _SPELLINGS:
        text = re.sub(pattern, plain, text)
    starts, depth = [0], 0
    for token in re.finditer(rf"{_CONVENTION}|[ *&<>()]", text):
        depth += (token[0] in "<(") - (token[0] in ">)")
        if depth == 0 and token[0].startswith("__"):
            starts.append(token.end())  # A function's own convention: its name follows.
            break
        if depth == 0 and token[0] in " *&" and not text.startswith("vtable for "):
            starts.append(token.end())  # A variable's name follows its type.
    return re.sub(_CONVENTION, "", text[starts[-1] :])
