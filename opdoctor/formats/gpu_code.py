"""The GPU code in an ELF file or a DLL: CUDA fat binaries and HIP offload bundles.

Only headers and the start of each payload are read. NVIDIA does not document its layout.
"""

from __future__ import annotations

import mmap
import re
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from .elf import ElfImage
from .files import MalformedError, bounds_checked, decoded

if TYPE_CHECKING:
    from .pe import PeImage

_SECTIONS = (".nv_fatbin", ".nvFatBinSegment", "__nv_relfatbin", ".hip_fatbin")
_FATBIN = struct.Struct("<IHHQ")
_FATBIN_MAGIC = 0xBA55ED50
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_COMPRESSED = 0x1000 | 0x2000 | 0x8000
_SUFFIX_FLAGS = {"a": 0x100000, "f": 0x200000}
_SHORTEST_PTX_WITH_KERNEL = 80
_WRAPPER = struct.Struct("<4xIQ8x")
_WRAPPER_OF_LINK_STEP = 2

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_BUNDLE_ENTRY = struct.Struct("<QQQ")
_BUNDLE_TARGET = re.compile(r"gfx\d+(-\d+)?-generic.*|gfx[0-9a-f]+(:.*)?$|amdgcnspirv$")
_NO_KERNELS = b"amdhsa.kernels\x90"  # An empty list in the MessagePack metadata.
_COMPRESSED_BUNDLE_MAGIC = b"CCOB"
_COMPRESSED_HEADER_SIZES = {1: 20, 2: 24, 3: 32}
_ZLIB, _ZSTD = 0, 1
_LARGEST_ZSTD_BLOCK = 1 << 17
_HEAD = 1 << 16
_NOT_PADDING = re.compile(rb"[^\0]")
_Item = TypeVar("_Item")


class Code(NamedTuple):
    """One compilation of a source file."""

    arch: str
    """As the compiler names it: `sm_90a`, `compute_75` for PTX, `gfx906:xnack-`."""
    ptx_version: tuple[int, int] | None = None


class Container(NamedTuple):
    """The alternatives for one source file, of which the driver picks one."""

    codes: tuple[Code, ...]
    has_kernels: bool
    """Compressed code is taken to have some."""
    objects: tuple[Container, ...] | None = ()
    """With `-rdc`, those that it was linked from. None if they cannot be told."""


class GpuCode(NamedTuple):
    toolkit: str
    """`CUDA` or `ROCm`."""
    containers: list[Container]
    complete: bool = True
    """False if a part is compressed or laid out in a way that this reader does not know."""
    release: tuple[int, int] | None = None
    """Of the CUDA compiler, where a cubin records it."""


def read_gpu_code(image: ElfImage | PeImage) -> GpuCode | None:
    """None if the file has none, or no section table to find it by."""
    sections = _sections(image)
    if ".nv_fatbin" in sections:
        return _read_cuda(image)
    if "__nv_relfatbin" in sections:
        return GpuCode("CUDA", [], complete=False)
    if ".hip_fatbin" in sections:
        return GpuCode("ROCm", *_until_unreadable(_bundles(image.data, sections[".hip_fatbin"])))
    return None


def _sections(image: ElfImage | PeImage) -> dict[str, range]:
    """A DLL keeps only eight characters of a name."""
    kept = {name: name if isinstance(image, ElfImage) else name[:8] for name in _SECTIONS}
    return {name: image.sections[kept[name]] for name in kept if kept[name] in image.sections}


def _until_unreadable(walk: Iterator[_Item]) -> tuple[list[_Item], bool]:
    containers = []
    try:
        with bounds_checked():
            for container in walk:
                containers.append(container)
    except MalformedError:
        return containers, False
    return containers, bool(containers)


def _skip_padding(data: mmap.mmap | bytes, start: int, end: int) -> int:
    found = _NOT_PADDING.search(data, start, end)
    return found.start() if found else end


def _read_cuda(image: ElfImage | PeImage) -> GpuCode:
    data, sections = image.data, _sections(image)
    span, table = sections[".nv_fatbin"], sections.get(".nvFatBinSegment", range(0))
    placed, complete = _until_unreadable(_fatbins(data, span))
    containers = [container for _, container in placed]
    is_whole = len(table) % _WRAPPER.size == 0
    wrappers = list(_WRAPPER.iter_unpack(data[table.start : table.stop])) if is_whole else []
    # Linking with nvcc adds a container, which is empty unless -rdc gave it code to link.
    if "__nv_relfatbin" in sections:
        linked = [address for kind, address in wrappers if kind == _WRAPPER_OF_LINK_STEP]
        containers = _with_objects(image, placed, linked)
    elif len(wrappers) == len(containers):
        for index, (kind, _) in enumerate(wrappers):
            if kind == _WRAPPER_OF_LINK_STEP:
                containers[index] = containers[index]._replace(has_kernels=False)
    note = re.search(
        rb"Cuda compilation tools, release (\d+)\.(\d+)",
        data[span.start : min(span.start + _HEAD, span.stop)],
    )
    return GpuCode("CUDA", containers, complete, (int(note[1]), int(note[2])) if note else None)


def _with_objects(
    image: ElfImage | PeImage, placed: list[tuple[int, Container]], linked: list[int]
) -> list[Container]:
    """`linked` has the addresses of the containers that a device link made."""
    found, complete = _until_unreadable(_fatbins(image.data, _sections(image)["__nv_relfatbin"]))
    objects = tuple(each for _, each in found) if complete else None
    if len(linked) == len(placed):
        return [each._replace(objects=objects) for _, each in placed]
    try:
        starts = {image.offset_of(address) for address in linked}
    except MalformedError:
        starts = set()
    if not (starts and starts <= {at for at, _ in placed}):
        # Some linkers leave the addresses to relocations.
        return [each._replace(objects=None) for _, each in placed]
    return [each._replace(objects=objects) if at in starts else each for at, each in placed]


def _fatbins(data: mmap.mmap | bytes, span: range) -> Iterator[tuple[int, Container]]:
    """Each with its place in the file."""
    position = span.start
    while (position := _skip_padding(data, position, span.stop)) < span.stop:
        magic, version, header_size, size = _FATBIN.unpack_from(data, position)
        start, position = position + header_size, position + header_size + size
        if (magic, version, header_size) != (_FATBIN_MAGIC, 1, _FATBIN.size):
            raise MalformedError("not a fat binary")
        if position > span.stop:
            raise MalformedError("a fat binary runs past its section")
        yield start - header_size, _fatbin(data, start, position)


def _fatbin(data: mmap.mmap | bytes, position: int, end: int) -> Container:
    codes, has_kernels, has_unknown = [], False, False
    while position < end:
        kind, header_size, size, minor, major, number, flags, plain_size = _ENTRY.unpack_from(
            data, position
        )
        start, position = position + header_size, position + header_size + size
        if header_size < _ENTRY.size or position > end:
            raise MalformedError("an entry runs past its fat binary")
        if kind not in (_PTX, _CUBIN):
            has_unknown = True
            continue
        suffix = next((name for name, flag in _SUFFIX_FLAGS.items() if flags & flag), "")
        if kind == _PTX:
            codes.append(Code(f"compute_{number}{suffix}", (major, minor)))
        else:
            codes.append(Code(f"sm_{number}{suffix}"))
        if flags & _COMPRESSED:
            has_kernels |= plain_size >= _SHORTEST_PTX_WITH_KERNEL
        elif not has_kernels:
            has_kernels = data.find(b".entry" if kind == _PTX else b".text.", start, position) >= 0
    if has_unknown and not codes:
        raise MalformedError("code of an unknown kind")
    return Container(tuple(codes), has_kernels)


def _bundles(data: mmap.mmap | bytes, span: range) -> Iterator[Container]:
    position = span.start
    while (position := _skip_padding(data, position, span.stop)) < span.stop:
        if data[position : position + 4] == _COMPRESSED_BUNDLE_MAGIC:
            head, size = _inflate_head(data, position, span.stop)
            container = _bundle(head, 0)[0]
        else:
            container, size = _bundle(data, position)
        position += size
        yield container


def _bundle(data: mmap.mmap | bytes, start: int) -> tuple[Container, int]:
    """The container and its size."""
    position = start + len(_BUNDLE_MAGIC)
    if data[start:position] != _BUNDLE_MAGIC:
        raise MalformedError("not an offload bundle")
    (count,) = struct.unpack_from("<Q", data, position)
    codes, has_kernels, end, position = [], False, 0, position + 8
    for _ in range(count):
        offset, size, name_size = _BUNDLE_ENTRY.unpack_from(data, position)
        if not 0 < name_size < 256:
            raise MalformedError("a bundle's entry has no proper id")
        position += _BUNDLE_ENTRY.size + name_size
        name, end = decoded(data[position - name_size : position]), max(end, offset + size)
        if target := _BUNDLE_TARGET.search(name):
            codes.append(Code(target[0]))
            payload = start + offset
            has_kernels |= data.find(_NO_KERNELS, payload, payload + min(size, 4096)) < 0
        elif not name.startswith("host-"):
            raise MalformedError("code for an unknown target")
    return Container(tuple(codes), has_kernels), max(end, position - start)


def _inflate_head(data: mmap.mmap | bytes, start: int, end: int) -> tuple[bytes, int]:
    """The start of a compressed bundle, which lists its targets, and the size that it takes up."""
    version, method = struct.unpack_from("<HH", data, start + 4)
    if method not in (_ZLIB, _ZSTD):
        raise MalformedError("an unknown compression")
    stream = start + _COMPRESSED_HEADER_SIZES[version]
    if version == 1:  # It does not record its size.
        following = data.find(_COMPRESSED_BUNDLE_MAGIC + b"\1\0", stream, end)
        size = (end if following < 0 else following) - start
    else:
        (size,) = struct.unpack_from("<I" if version == 2 else "<Q", data, start + 8)
    if size < stream - start:
        raise MalformedError("a compressed bundle is shorter than its header")
    packed = data[stream : start + min(size, _HEAD + _LARGEST_ZSTD_BLOCK)]
    return _unzstd(packed) if method == _ZSTD else _unzlib(packed), size


def _unzlib(packed: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(packed, _HEAD)
    except zlib.error as error:
        raise MalformedError(str(error)) from error


def _unzstd(packed: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        return zstd.ZstdDecompressor().decompress(packed, _HEAD)
    except zstd.ZstdError as error:
        raise MalformedError(str(error)) from error
