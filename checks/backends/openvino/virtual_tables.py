"""What an op class inherits. Its table has `has_evaluate`, and then both forms of `evaluate`."""

from __future__ import annotations

from opdoctor.formats.elf import ElfImage

_EVALUATE, _PROMISE = b"_ZNK2ov4Node8evaluateE", b"_ZNK2ov4Node12has_eval"


def promises_what_it_inherits(image: ElfImage) -> bool:
    """Whether a class overrides `has_evaluate`, and neither `evaluate`."""
    word, evaluates, promises = image.bits // 8, _slots(image, _EVALUATE), _slots(image, _PROMISE)
    return any(at + word in evaluates and at - word not in promises for at in evaluates)


def hides_a_kernel(image: ElfImage) -> bool:
    """Whether a class overrides `evaluate` and not `has_evaluate`, so that no device calls it."""
    evaluates = _slots(image, _EVALUATE)
    return any(at + image.bits // 8 not in evaluates for at in _slots(image, _PROMISE))


def _slots(image: ElfImage, method: bytes) -> set[int]:
    imports = (each for each in image.symbols.imports if each.name.startswith(method))
    return {at for each in imports for at in image.relocations.addresses_for(each.slot)}
