"""ELF, read as the loader reads it: from program headers, with section headers optional."""

from .image import ElfImage

__all__ = ["ElfImage"]
