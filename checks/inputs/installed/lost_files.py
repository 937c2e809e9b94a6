"""Files that a distribution's RECORD lists, and that are gone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Fix, Severity
from opdoctor.formats.identify import LIBRARY_NAME
from opdoctor.target.distributions import Distribution, distribution_holding
from opdoctor.text import some

from ..packages.reinstalling import reinstall
from . import say
from .suspects import Suspect, asked_about, involved, is_runtime

# Slim images drop these on purpose.
_DISPENSABLE = re.compile(r"^\.\.|(^|/)(tests?|include|examples?|benchmarks?|bin)/")


def lost_files(case: Case, wheel: Distribution) -> Suspect | None:
    if not (gone := [path for path in wheel.gone if not _DISPENSABLE.search(path)]):
        return None
    libraries = set(filter(LIBRARY_NAME.search, wheel.recorded))
    gone.sort(key=lambda path: (path not in libraries, path.count("/")))
    is_here = wheel in involved(case)
    is_central = wheel in asked_about(case) or is_runtime(wheel) or not is_here
    severity: Severity = "warning"
    if is_central and _is_gutted(wheel, gone, libraries):
        severity = "error"
    message = say(
        "files-gone" if gone[1:] else "file-gone", wheel=wheel.label, count=len(gone), first=gone[0]
    )
    fix = Fix(say("fix-reinstall", name=wheel.name), actions=reinstall(wheel) if is_here else ())
    evidence = (say("listed-but-gone", paths=some(gone, 3)),)
    names = [os.path.basename(path) for path in gone if path in libraries]
    return Suspect("installed-files-missing", wheel, message, evidence, fix, severity, names)


def lost_elsewhere(case: Case) -> Iterator[Suspect]:
    """Of the given packages that are installed, and not for the target's Python."""
    given = (each for each in case.inputs.packages if not each.is_wheel)
    others = (each for each in given if not each.is_installed_in(case.target.python))
    wheels = (distribution_holding(os.path.join(each.folder, "__init__.py")) for each in others)
    return filter(None, (lost_files(case, each) for each in wheels if each))


def _is_gutted(wheel: Distribution, gone: list[str], libraries: set[str]) -> bool:
    """What is left may still import, and cannot do the package's job."""
    if any(f"{module}/__init__.py" in gone for module in wheel.modules):
        return True
    main = (each for each in libraries if re.fullmatch(r"\w+/_C(\.[\w-]+)?\.(so|pyd)", each))
    return bool(libraries) and (libraries <= set(gone) or any(each in gone for each in main))
