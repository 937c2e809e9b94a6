"""What the release tables say of the imports that do not bind."""

from __future__ import annotations

from collections.abc import Sequence

from opdoctor.diagnosis.findings import About, Fix
from opdoctor.formats.binary import Import
from opdoctor.text import Text

from ...knowledge.versions import numbers
from ..dependencies.dating import dated, recorded_version, table_of
from . import say
from .cause import Cause
from .search import SymbolSearch


def from_its_date(search: SymbolSearch, wanted: Import, *, surely: bool) -> Cause | None:
    """A name that some release exports is the framework's, whatever it looks like.

    `surely`: only where the table has the installed release, and that lacks the name.
    """
    case, backend = search.case, search.case.backend_of(search.library)
    runtime = case.runtime(backend) if backend and search.all_read else None
    table = table_of(backend) if runtime else None
    if not (backend and runtime and table and table.is_own(wanted.name)):
        return None
    installed, found = recorded_version(case, backend), table.presence(wanted.name)
    if found is None or installed in found.versions or (surely and not installed):
        return None
    if not installed and found.device_only and runtime.cpu_only:
        return None
    from ...knowledge.releases_in_words import named_releases

    releases = named_releases(table.framework, found.versions)
    evidence = (say("exists-only-in", symbol=found.name, releases=releases),)
    return version_skew(search, backend.title, evidence)


def version_skew(search: SymbolSearch, owner: str, evidence: tuple[Text, ...]) -> Cause:
    message = say("other-release", name=search.name, owner=owner)
    fix = say("fix-release", owner=owner)
    case, backend = search.case, search.case.backend_of(search.library)
    is_runtime = backend and (owner == backend.title or backend.provides(owner))
    version = case.version_of(backend) if backend and is_runtime else None
    binding = dated(case, search.library, search.importer) if version else None
    if binding and binding.versions and not binding.unknown:
        from ...knowledge.published import fitting_builds
        from ...knowledge.releases_in_words import named_releases

        def has_installed(versions: Sequence[str]) -> bool:
            if installed := recorded_version(case, backend):
                return installed in versions
            return any(numbers(each)[:2] == numbers(version)[:2] for each in versions)

        # Where the installed release has every name, the string ABI tells the others apart.
        versions = fitting_builds(binding) if has_installed(binding.versions) else binding.versions
        if versions and not has_installed(versions):
            releases = named_releases(binding.framework, versions)
            wheel, framework = case.distribution_of(search.library), binding.framework
            is_its_own = wheel and search.importer in search.library.images
            name = f"{wheel.name} {wheel.version}" if wheel and is_its_own else search.name
            message = say(
                "built-for", name=name, releases=releases, framework=framework, version=version
            )
            fix = say("fix-dated", framework=framework, version=version, releases=releases)
    about = About(library=owner)
    return Cause("framework-version-skew", None, message, evidence, Fix(fix), about=about)
