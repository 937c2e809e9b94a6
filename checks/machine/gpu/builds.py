"""What a library was built for: its GPU toolkit and architectures."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from opdoctor.diagnosis.backend import Toolkit
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.gpu_code import Container, GpuCode, read_gpu_code

from ...knowledge.libraries import toolkit_of_soname
from ...knowledge.versions import dotted, numbers
from .compatibility import any_of, serves
from .releases import cuda_of_ptx

if TYPE_CHECKING:
    from opdoctor.formats.pe import PeImage

_REGISTRATIONS = {b"__cudaRegisterFunction": "CUDA", b"__hipRegisterFunction": "ROCm"}


class GpuBuild(NamedTuple):
    toolkit: Toolkit | None = None
    """None if the file does not show a release. The version may be a major number alone."""
    code: GpuCode | None = None

    @property
    def kernels(self) -> list[Container]:
        """The containers that hold any."""
        return [each for each in self.code.containers if each.has_kernels] if self.code else []

    @property
    def architectures(self) -> list[str]:
        return architectures_of(self.kernels)

    @property
    def cuda(self) -> tuple[int, ...]:
        """The release that built it, as far as it shows."""
        return numbers(self.toolkit.version) if self.toolkit else ()

    def serves(self, arch: str) -> bool | None:
        """Whether any of its kernels runs there. None if that is not known."""
        return any_of(serves(each, arch, self.cuda) for each in self.kernels)

    @property
    def may_have_kernels(self) -> bool:
        return self.code is not None and (bool(self.kernels) or not self.code.complete)


def gpu_build(case: Case, library: Library) -> GpuBuild:
    return build_of(case, image) if (image := library.elf or library.pe) else GpuBuild()


@fact
def build_of(case: Case, image: ElfImage | PeImage) -> GpuBuild:
    code = read_gpu_code(image) or _code_without_section(image)
    linked = next(filter(None, map(toolkit_of_soname, image.needed)), None)
    compiled = _compiler_release(code) if code else None
    # The soname decides the major release, and the code knows the minor one.
    if compiled and (linked is None or numbers(linked.version)[0] == compiled[0]):
        return GpuBuild(Toolkit("CUDA", dotted(compiled)), code)
    return GpuBuild(linked, code)


def architectures_of(containers: Iterable[Container]) -> list[str]:
    names: set[str] = set()
    for container in containers:
        names |= {code.arch for code in container.codes}
        if container.objects:
            names |= set.intersection(*({c.arch for c in each.codes} for each in container.objects))
    return sorted(names, key=_machine_code_first)


def _machine_code_first(arch: str) -> tuple[bool, int, str]:
    processor = arch.partition(":")[0] if arch.startswith("gfx") else arch.rstrip("af")
    return arch.startswith("compute_"), len(processor), arch


def _code_without_section(image: ElfImage | PeImage) -> GpuCode | None:
    """A library that registers kernels has some, even if its section table is gone."""
    if not isinstance(image, ElfImage) or image.header.e_shnum:
        return None
    imported = (_REGISTRATIONS.get(wanted.name) for wanted in image.symbols.imports)
    toolkit = next(filter(None, imported), None)
    return GpuCode(toolkit, [], complete=False) if toolkit else None


def _compiler_release(code: GpuCode) -> tuple[int, int] | None:
    containers = (each for outer in code.containers for each in (outer, *(outer.objects or ())))
    versions = (each.ptx_version for container in containers for each in container.codes)
    newest = max(filter(None, versions), default=None)
    return code.release or (cuda_of_ptx(newest) if newest else None)
