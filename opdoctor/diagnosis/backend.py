"""What a package of checks offers the engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from ..text import Catalogue, Text
from .actions import Action
from .findings import Finding, Fix, LoggedFault, Outcome, Skip, Stage

if TYPE_CHECKING:
    from ..fixes.releases import Releases
    from ..formats.binary import Import
    from ..formats.identify import Identity
    from ..formats.onnx_model import Node
    from ..loader.objects import Miss
    from ..probe.children import Run
    from ..target.description import Description
    from .case import Case
    from .inputs import Artifact, Inputs, Library
    from .survey import Section


class Toolkit(NamedTuple):
    name: str
    """`CUDA` or `ROCm`."""
    version: str


class Runtime(NamedTuple):
    """An installation of a backend on the target."""

    version: str | None
    location: str
    libraries: tuple[str, ...] = ()
    """All that it ships, and that a plugin might link."""
    preloaded: tuple[str, ...] = ()
    """Those that are in the process, though not in its global scope, before a plugin loads."""
    distribution: str | None = None
    string_abi: int | None = None
    """Its `_GLIBCXX_USE_CXX11_ABI`."""
    toolkit: Toolkit | None = None
    cpu_only: bool = False
    """A build that can never run a GPU kernel."""
    shared: tuple[str, ...] = ()
    """The libraries that it puts in the global scope."""
    dll_folders: tuple[str, ...] = ()
    """On Windows, those that its import passes to `os.add_dll_directory`."""

    @property
    def is_python_package(self) -> bool:
        return Path(self.location, "__init__.py").is_file()


class Backend:
    """A runtime that loads plugins. Subclasses override what differs from these defaults."""

    name: str
    title: str
    entry_points: tuple[str, ...] = ()
    """The functions that the runtime looks up by name."""
    binds_lazily = False
    always_called: tuple[bytes, ...] = ()
    """How the imports begin that no use of a plugin avoids, so that lazy binding saves nothing."""
    alters_dll_search = False
    """On Windows it loads with LOAD_WITH_ALTERED_SEARCH_PATH: from `PATH`, not as Python does."""
    suffixes: tuple[str, ...] = ()
    """Of the files in a folder that are offered to `claims`."""
    has_model_files = True
    variable_prefixes: tuple[str, ...] = ()
    precedence = 0
    """Decides between installed backends that would both take the inputs."""
    lives_on_device = False
    """Its runtime is on a board or an accelerator's host, so its absence here is no fault."""
    listing_script: Path | None = None
    """A probe that imports the runtime, loads the plugins as it does, and lists what they add."""
    registration_marks: tuple[bytes, ...] = ()
    """How the imports begin with which a plugin registers ops while it loads."""
    distributions: tuple[str, ...] = ()
    """The names under which it is installed with pip, which requirements use for one another."""
    front_ends: tuple[str, ...] = ()
    """The distributions through which it is used, and which its plugins require in its place."""
    predecessors: tuple[str, ...] = ()
    """Its earlier distributions, which have another module and can be installed beside it."""
    made_in_home: tuple[str, ...] = ()
    """Empty folders that its import makes below the home folder."""
    has_recorded_exports = False
    """The release tables know which of its releases exports which name."""

    own_symbols = ""
    """A pattern for the start of the demangled names that only the runtime defines."""
    shared_symbols = ""
    """The same for the rest of its namespaces and prefixes, in which plugins write too."""
    device_symbols = ""
    """A pattern that is found in the names that only its GPU builds have."""

    @property
    def package_name(self) -> str:
        """Its usual one, for pip and for the release tables."""
        return self.distributions[0] if self.distributions else self.name

    @property
    def wheel_names(self) -> tuple[str, ...]:
        """Of every distribution that stands for it."""
        return (*self.distributions, *self.front_ends, *self.predecessors)

    def recognises(self, library: Library) -> bool:
        raise NotImplementedError

    def claims(self, path: str, identity: Identity) -> bool:
        """Whether a file or folder is in a format of this backend's own, even if damaged."""
        return False

    def split_reference(self, argument: str) -> tuple[str, str] | None:
        """The file and the op, if the argument names both in this runtime's own notation."""
        return None

    def would_take(self, case: Case) -> bool:
        """Whether to assume this backend, when no library shows which it was built for."""
        return False

    def find_runtime(self, case: Case) -> Runtime | None:
        raise NotImplementedError

    def how_to_install(self) -> Text:
        raise NotImplementedError

    def provides(self, soname: str) -> bool:
        """Whether a library of this name belongs to the runtime, in any of its releases."""
        return False

    def is_unrecorded_library(self, soname: str) -> bool:
        """One of its own whose exports the release tables lack, so that they cannot date a user."""
        return False

    def release_suffices(self, case: Case) -> bool:
        """Whether a named release judges these inputs, with no table of its exports."""
        return False

    def device_build_of(self, soname: str) -> str | None:
        """`CUDA`, say, for a library that only that build of the runtime ships."""
        return None

    def has_built_in(self, node: Node) -> bool:
        """Whether an op that is not standard ONNX may still need no plugin here."""
        return False

    def knows_chip(self, case: Case, name: str) -> bool:
        """Whether it can judge the inputs against the chip that `--soc` names."""
        return False

    def known_variables(self) -> Sequence[str]:
        return ()

    def variable_advice(self, name: str) -> Text | None:
        """What to do instead of setting a variable that nothing reads."""
        return None

    def inner_cases(self, case: Case) -> Iterable[Case]:
        """Cases for the libraries inside its own formats, which another host loads."""
        return ()

    def custom_ops_in(self, case: Case, artifact: Artifact) -> Iterable[str]:
        """The ops of a model in its own format that do not look built in."""
        return ()

    # Each of these has the first word on a fault. None leaves it to the general check.

    def explain_missing_library(self, case: Case, library: Library, miss: Miss) -> Outcome | None:
        return None

    def explain_imports(
        self, case: Case, library: Library, unbound: Sequence[Import]
    ) -> tuple[Finding, Collection[Import]] | None:
        """A finding, and those of the imports that it accounts for."""
        return None

    def explain_missing_entry_point(self, case: Case, library: Library) -> Finding | None:
        return None

    def explain_refusal(self, library: Library, run: Run) -> Finding | None:
        """The runtime's own objection to a plugin, which may have ended the process."""
        return None

    def fix_for_failed_start(self, run: Run) -> Text | None:
        return None

    def stops_on(self, case: Case, library: Library) -> bool:
        """Whether the runtime failed to start on this library, which its package had added."""
        return False

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        """Take the minimal kernel up the ladder. `runtime` is None only if it lives on a device."""
        reason = Catalogue(__file__, "messages.toml")("no-control", title=self.title)
        return [Skip("control-not-built", "run", reason, undecided=False)]


class Check(NamedTuple):
    stage: Stage
    run: Callable[[Case], Iterable[Outcome]]
    in_inner_cases: bool = False


class Advice(NamedTuple):
    fix: Fix | None = None
    """In place of the one so far."""
    evidence: Sequence[Text] = ()


AdviceKind = Literal["runtime", "build", "installation", "place"]
ADVICE_ORDER: tuple[AdviceKind, ...] = get_args(AdviceKind)


class Adviser(NamedTuple):
    """Fits a decided finding's fix to its reader. A backend's sees only that backend's findings."""

    knows: AdviceKind
    run: Callable[[Case, Finding], Advice | None]


class Trial(NamedTuple):
    cures: bool
    outcome: Text


class NamedInputs(NamedTuple):
    """What an input, such as a script, says that the user works with."""

    paths: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()


class LogReader(NamedTuple):
    explain: Callable[[str], tuple[list[Outcome], Description]]
    """What a text alone shows: the faults, and the machine that they occurred on."""
    other_origin: Callable[[Case], Description | None]
    """The machine that the case's logs come from, unless that may be its target."""
    faults_in: Callable[[str, Text], Iterable[LoggedFault]]
    """Those of a command's output, and what to call that."""


class Topic(NamedTuple):
    """The object behind an `opdoctor.checks` entry point."""

    catalogue: Catalogue
    checks: Callable[[], Sequence[Check]]
    """Called, and so imported, only when needed: for a backend, when it is part of the case."""
    backend: Backend | None = None
    find_named_inputs: Callable[[Inputs], NamedInputs] | None = None
    log_reader: Callable[[], LogReader] | None = None
    survey: Callable[[], Sequence[Callable[[Case], Iterable[Section | Finding]]]] | None = None
    """The steps that it adds to `opdoctor env`."""
    prepare: Callable[[Case], Case] | None = None
    """Before any check: the case with the host that its inputs, such as a script, set up."""
    advisers: Callable[[], Sequence[Adviser]] = list
    """Called only if there is a finding."""
    try_fix: Callable[[Case, Finding, tuple[Action, ...]], Trial | None] | None = None
    releases: Callable[[Case], Releases] | None = None
    """What could be installed instead of the target's packages."""
    describe_release: Callable[[str, str], Mapping[str, Description]] | None = None
    """The targets, by their names, that `--target NAME==VERSION` stands for."""
