"""Try a fix that needs no rebuild, in a probe."""

from __future__ import annotations

import os
import shutil
import tempfile

from opdoctor.diagnosis.actions import Action, AddDllFolders, SetRpath, SetVariable
from opdoctor.diagnosis.backend import Trial
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Finding
from opdoctor.diagnosis.inputs import Library
from opdoctor.fixes.commands import patchelf
from opdoctor.probe.children import Run, run_child
from opdoctor.text import Text

from . import say
from .attempts import attempt_load, can_run, real_load


def try_fix(case: Case, finding: Finding, actions: tuple[Action, ...]) -> Trial | None:
    """None where there is no real failure to cure."""
    library = case.library_at(finding.path)
    before = real_load(case, library) if library and can_run(case, library) else None
    if not (library and isinstance(before, Run)) or before.result("load") is not None:
        return None

    def shows(run: Run) -> bool:
        return any(each in f"{run.error} {run.output}" for each in finding.fix.symptoms)

    after = _load_with(case, library, actions)
    if not isinstance(after, Run):
        return Trial(False, say("trial-failed", reason=after))
    if after.succeeded:
        return Trial(True, say("trial-loads"))
    cures = after.step("load") is not None and shows(before) and not shows(after)
    return Trial(
        cures, say("trial-gets-further" if cures else "trial-failed", reason=after.failure)
    )


@fact
def _load_with(case: Case, library: Library, actions: tuple[Action, ...]) -> Run | Text:
    path, environ, changes = library.location, case.target.environ, {}
    folders = [x for each in actions if isinstance(each, AddDllFolders) for x in each.folders]
    for action in actions:
        if isinstance(action, SetVariable):
            kept = environ.get(action.name) if action.prepends else None
            changes[action.name] = os.pathsep.join(filter(None, (action.value, kept)))
        elif isinstance(action, SetRpath):
            path = shutil.copy(library.location, tempfile.mkdtemp(dir=case.scratch))
            os.chmod(path, 0o700)
            # The copy lies elsewhere, so $ORIGIN is spelt out.
            origin = os.path.dirname(library.location)
            rpath = action.rpath.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
            command = patchelf(action._replace(path=path, rpath=rpath))
            patched = run_child(command, environ, say("loading", name=library.name))
            if patched.status != 0:
                return patched.failure
    return attempt_load(case, library, path, changes, dll_folders=folders)
