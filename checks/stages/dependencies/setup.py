"""The target, as the advice on what to install needs it."""

from __future__ import annotations

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import installed_wheels
from opdoctor.target.target import Target

from ...knowledge.cures import Setup


def setup_of(case: Case, backend: Backend) -> Setup | None:
    """None unless the runtime is a Python package that pip may change."""
    runtime, python = case.runtime(backend), case.target.python
    if not (runtime and runtime.version and runtime.is_python_package and python):
        return None
    wheels = installed_wheels(case)
    names = [name for name in backend.distributions if name in wheels]
    if any("conda" in wheels[name].text("INSTALLER") for name in names):
        return None
    return Setup(
        names[-1] if names else backend.package_name,
        runtime.version,
        python.release if python.version else None,
        _platform(case.target),
        {name: wheel.version for name, wheel in wheels.items()},
        case.target.python_command,
    )


def _platform(target: Target) -> str:
    if target.windows:
        return f"windows-{target.windows.machine.cpu}"
    return f"linux-{target.system.machine.cpu}" if target.system else "macos-arm64"
