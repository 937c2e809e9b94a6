"""Run a child under a time limit, and tell how far it got."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import HinderedError
from ..privacy import excerpt
from ..progress import activity
from ..text import Text, say
from . import hindrance
from .parallel import stop_if_abandoned
from .scratch import is_noexec, temporary_folder, usable_tmpdir
from .tether import next_output, tethered
from .watcher import Watcher

SET_UP_SECONDS = 300.0
_HARNESS = Path(__file__).with_name("child") / "harness.py"
_MARK = b"\0opdoctor-step"
_KEPT_OUTPUT = 16384
_POLL_SECONDS = 0.1
# Older releases of OpenVINO's telemetry heed only CI.
_QUIET_VENDORS = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "CI": "true"}
_SIGNALS = {member.value: member.name for member in signal.Signals}
_EXCEPTIONS = {
    0xC0000005: ("STATUS_ACCESS_VIOLATION", signal.SIGSEGV),
    0xC000001D: ("STATUS_ILLEGAL_INSTRUCTION", signal.SIGILL),
    0xC000007B: ("STATUS_INVALID_IMAGE_FORMAT", signal.SIGABRT),
    0xC0000094: ("STATUS_INTEGER_DIVIDE_BY_ZERO", signal.SIGFPE),
    0xC00000FD: ("STATUS_STACK_OVERFLOW", signal.SIGSEGV),
    0xC0000135: ("STATUS_DLL_NOT_FOUND", signal.SIGABRT),
    0xC0000139: ("STATUS_ENTRYPOINT_NOT_FOUND", signal.SIGABRT),
    0xC000013A: ("STATUS_CONTROL_C_EXIT", signal.SIGINT),
    0xC0000142: ("STATUS_DLL_INIT_FAILED", signal.SIGABRT),
    0xC0000374: ("STATUS_HEAP_CORRUPTION", signal.SIGABRT),
    0xC0000409: ("STATUS_STACK_BUFFER_OVERRUN", signal.SIGABRT),
}
_NOT_EXECUTABLE = r"failed to map segment|Errno 13"
_COMPILER_CRASHED = r"internal compiler error|Segmentation fault|terminated with signal"
# Failures that no limit brings about.
_OWN_FAULT = (
    r"SIGILL|SIGFPE|No module named|undefined symbol|No such file|version `.*not found"
    r"|static TLS|ASan runtime|terminate called after throwing"
)


class Step(NamedTuple):
    name: str
    subject: str
    plugin: bool
    output: str
    result: dict[str, Any] | None
    """None if the child ended inside the step."""


@dataclass(frozen=True)
class Run:
    steps: list[Step]
    status: int | None
    """As in `subprocess`; None if the time ran out."""
    seconds_allowed: float
    output: str
    """The tail of what the last step printed."""
    obstacle: Text | None = None
    """Why there was no run to speak of."""
    exception: int | None = None
    """Windows' code for a crash. `status` then stands for the nearest signal."""
    dumps: Sequence[Mapping[str, Any]] = field(default=(), repr=False, compare=False)
    """Where it was when it crashed or hung, for `crash_sites.py`."""
    sequel: Run | None = None
    """The whole run, where it went on from a step `calls` to the user's kernels."""

    def step(self, name: str, subject: str | None = None) -> Step | None:
        named = (step for step in self.steps if step.name == name)
        return next((step for step in named if subject in (None, step.subject)), None)

    def result(self, name: str, subject: str | None = None) -> dict[str, Any] | None:
        """What the step found, if it ran without an error."""
        step = self.step(name, subject)
        return step.result if step and step is not self.failed_step else None

    def failed_at(self, name: str, subject: str) -> bool:
        step = self.failed_step
        return step is not None and (step.name, step.subject) == (name, subject)

    @property
    def failed_step(self) -> Step | None:
        last = self.steps[-1] if self.steps else None
        return last if last and (last.result is None or "error" in last.result) else None

    @property
    def succeeded(self) -> bool:
        return self.status == 0 and bool(self.steps) and self.failed_step is None

    @property
    def error(self) -> str | None:
        """The exception of the step that failed, if it ended with one."""
        step = self.failed_step
        return step.result["error"] if step and step.result else None

    @property
    def cause(self) -> str | None:
        """The first exception in the chain that led to `error`, with its type."""
        step = self.failed_step
        return step.result.get("cause") if step and step.result else None

    @property
    def plugin_died(self) -> bool:
        step = self.failed_step
        return bool(step and step.plugin and step.result is None)

    @property
    def ending(self) -> Text:
        if self.status is None:
            return say("ended-timeout", seconds=f"{self.seconds_allowed:g}")
        if self.exception:
            name = _EXCEPTIONS.get(self.exception, ("",))[0]
            return hindrance.say("ended-exception", code=f"0x{self.exception:08X} {name}".strip())
        if self.status < 0:
            return say("ended-signal", signal=_SIGNALS.get(-self.status, -self.status))
        return say("ended-exit", status=self.status)

    @property
    def failure(self) -> Text:
        """One line on why the run did not succeed."""
        if self.obstacle:
            return self.obstacle
        if self.error:
            return say("verbatim", text=" ".join(self.error.split()))
        last = last_lines(self.output, 1)
        return say("ended-after", ending=self.ending, output=last[0]) if last else self.ending


def ended_run(steps: list[Step], status: int | None, seconds_allowed: float, output: str) -> Run:
    if status is None or not 0xC0000000 <= status < 0xF0000000:
        return Run(steps, status, seconds_allowed, output)
    nearest = _EXCEPTIONS.get(status, ("", signal.SIGABRT))[1]
    return Run(steps, -nearest, seconds_allowed, output, exception=status)


def decoded_output(raw: bytes) -> str:
    if os.name != "nt":
        return raw.decode(errors="replace")

    def decoded(line: bytes) -> str:
        try:
            return line.decode()
        except UnicodeDecodeError:
            return line.decode("mbcs", "replace")  # The system's code page.

    return "\n".join(map(decoded, raw.replace(b"\r\n", b"\n").split(b"\n")))


def last_lines(output: str, count: int) -> list[str]:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return [excerpt(line, 400) for line in lines[-count:]]


def run_script(
    python: str,
    script: Path,
    request: Mapping[str, object],
    environ: Mapping[str, str],
    plugin_seconds: float,
    description: Text,
) -> Run:
    """Call the script's `main(probe)` in the target's Python."""
    try:
        with temporary_folder() as folder:
            events, request_file = Path(folder, "events"), Path(folder, "request.json")
            whole = {**request, "script": str(script), "events": str(events)}
            request_file.write_text(json.dumps(whole))
            command = [python, "-B", str(_HARNESS), str(request_file)]
            return run_child(command, environ, description, plugin_seconds, events)
    except HinderedError as error:
        return not_started(error.message)
    except OSError as error:
        return not_started(hindrance.hindrance_behind(error) or str(error))


def run_child(
    command: Sequence[str],
    environ: Mapping[str, str],
    description: Text,
    plugin_seconds: float = 0,
    events: Path | None = None,
) -> Run:
    """Raises `HinderedError` in place of a failure that may be this machine's doing."""
    stop_if_abandoned()
    environ = {**environ, **_QUIET_VENDORS, **usable_tmpdir(environ)}
    with ExitStack() as cleanup:
        try:
            child = cleanup.enter_context(tethered(command, environ))
        except OSError as error:
            run = not_started(str(error))
        else:
            watcher = Watcher(child.pid, past_exec=True)
            if events and not hindrance.tight_limits():
                watcher.begin()
            with activity(description):
                sections, allowed = _watch(child, watcher, plugin_seconds)
            status = None if watcher.outlasts(0) else child.poll()
            cleanup.close()
            outputs = list(map(decoded_output, sections))
            run = ended_run(_read_steps(events, outputs[1:]), status, allowed, outputs[-1])
            run = _up_to_calls(replace(run, dumps=watcher.dumps))
    if reason := _hindrance_of(run, events):
        raise HinderedError(reason)
    return run


def _up_to_calls(run: Run) -> Run:
    """What becomes of a kernel says nothing about the steps before it."""
    step = run.step("calls")
    if step is None or step.result is None:
        return run
    steps = run.steps[: run.steps.index(step) + 1]
    return Run(steps, 0, run.seconds_allowed, step.output, sequel=run)


def not_started(reason: str) -> Run:
    """A run that shows nothing, so that whatever waits for it stays undecided."""
    told = reason if isinstance(reason, Text) else say("verbatim", text=reason)
    return Run([], 127, 0, reason, told)


def _hindrance_of(run: Run, events: Path | None) -> Text | None:
    for refusal in _refusals(run):
        if found := hindrance.hindrance_in(refusal):
            return found
    if run.status == 0 and run.failed_step is None:
        return None
    # A wrapper script passes a signal on as a status.
    number = 0 if run.status is None else -run.status if run.status < 0 else run.status - 128
    said = "\n".join(filter(None, (run.cause, run.error, run.output, _SIGNALS.get(number))))
    if found := hindrance.hindrance_in(said):
        return found
    if events and re.search(_NOT_EXECUTABLE, said) and is_noexec(str(events.parent)):
        return hindrance.say("hindered", cause=hindrance.say("noexec"), symptom=run.failure)
    step = run.failed_step
    if run.error:  # In a plugin's step, that is the loader's or the runtime's own objection.
        is_unexplained = step is not None and not step.plugin
    else:
        is_unexplained = bool(events) or run.status is None or run.status < 0
    is_unexplained = is_unexplained or bool(re.search(_COMPILER_CRASHED, said))
    if is_unexplained and not re.search(_OWN_FAULT, said) and (limits := hindrance.tight_limits()):
        symptom = last_lines(run.cause, 1) if run.cause else run.failure
        return hindrance.say("may-be-hindered", cause=limits, symptom=symptom)
    return None


def _refusals(run: Run) -> Iterator[str]:
    """The exceptions that a script has caught and reported, so as to go on."""
    for step in run.steps:
        result = step.result or {}
        yield from filter(None, (result.get("refusal"), result.get("failure")))
        if result.get("parsed") is False:
            yield step.output


def _watch(
    child: subprocess.Popen[bytes], watcher: Watcher, plugin_seconds: float
) -> tuple[list[bytes], float]:
    """Collect each step's output until the child ends or a step overruns."""
    assert child.stdout is not None
    sections, allowed = [b""], max(SET_UP_SECONDS, plugin_seconds)
    deadline = time.monotonic() + allowed
    while (left := deadline - time.monotonic()) > 0:
        stop_if_abandoned()
        if (chunk := next_output(child.stdout, min(left, _POLL_SECONDS))) is None:
            if not watcher.outlasts(0) and child.poll() is not None:
                break  # Something that it started still holds the pipe.
            continue
        if not chunk:
            if watcher.outlasts(min(left, _POLL_SECONDS)):
                continue
            with suppress(subprocess.TimeoutExpired):
                child.wait(min(left, _POLL_SECONDS))
                break
            continue
        sections[-1] += chunk
        while 0 <= (at := sections[-1].find(_MARK)) < len(sections[-1]) - len(_MARK):
            before, after = sections[-1][:at], sections[-1][at + len(_MARK) :]
            sections[-1:] = [before[-_KEPT_OUTPUT:], after[1:]]
            allowed = plugin_seconds if after[:1] == b"P" else max(SET_UP_SECONDS, plugin_seconds)
            deadline = time.monotonic() + allowed
        sections[-1] = sections[-1][-_KEPT_OUTPUT:]
    return sections, allowed


def _read_steps(events: Path | None, outputs: list[str]) -> list[Step]:
    steps: list[Step] = []
    lines = events.read_bytes().split(b"\n")[:-1] if events and events.exists() else []
    for event in (json.loads(line.decode(errors="replace")) for line in lines):
        if "begin" in event:
            output = outputs[len(steps)] if len(steps) < len(outputs) else ""
            steps.append(Step(event["begin"], event["subject"], event["plugin"], output, None))
        else:
            steps[-1] = steps[-1]._replace(result=event["end"])
    return steps
