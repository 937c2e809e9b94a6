"""What a backend's `calls_probe.py` calls one op with: inputs, attempts and their record."""

from __future__ import annotations

import ctypes
import json
import random
import re
import sys
from importlib import import_module
from typing import Any, Callable, Mapping, Optional, Sequence, Tuple

# A name, numpy's name for the type, and the shape. None is "any", and so is a named dimension.
Slot = Tuple[str, Optional[str], Optional[Sequence[Any]]]

SIDE = 4
_RANKS = (2, 1, 3, 4)
_LONG_SIDE = 300
_ANY_TYPE = ("float32", "int64")
_M_PERTURB = -6
_POISONS = (0xA5, 0x5B)


class Call:
    def __init__(self, op: str, request: Mapping[str, Any], is_alone: bool) -> None:
        self.op = op
        self.has_real_inputs = False
        self.refusal = ""
        """What the last attempt raised."""
        self._request, self._is_alone = request, is_alone
        self._random = random.Random(0)

    def given(self, names: Sequence[str]) -> dict[str, Any] | None:
        """The arrays of `--inputs` for these arguments, and any others that come with them.

        An argument that has no name is "", and its key is its position. From then on the
        attempts count as made on the user's inputs.
        """
        wanted = [name or str(at) for at, name in enumerate(names)]
        keys, is_named = self._keys()
        if not keys:
            return None
        if not (wanted and set(wanted) <= set(keys)) and (wanted or not is_named):
            is_numbered = all(re.fullmatch(r"arr_\d+", key) for key in keys)
            may_go_by_order = is_numbered or is_named or not any(names)
            # Otherwise a slip in one name would swap the arguments.
            if len(keys) != len(wanted) or not may_go_by_order or set(keys) & set(wanted):
                self.record(wants=wanted)
                return None
            keys = dict(zip(wanted, keys.values()))
        self.has_real_inputs = True
        self.record(took=list(keys.values()), is_named=is_named)
        with import_module("numpy").load(self._request["inputs"], allow_pickle=False) as arrays:
            return {name: _native(arrays[key]) for name, key in keys.items()}

    def numbers(self, count: int, whole: bool = False) -> list[Any]:
        """Seeded. They make fair indices, sizes, divisors and probabilities."""
        pick = self._random
        return [pick.randint(1, 2) if whole else pick.uniform(0.25, 1) for _ in range(count)]

    def array(self, dtype: str, shape: Sequence[int]) -> Any:
        numpy = import_module("numpy")
        values = self.numbers(
            min(int(numpy.prod(shape)), 4099), not re.search("float|compl", dtype)
        )
        if dtype in ("str", "object"):
            values, dtype = [("a", "cat")[each - 1] for each in values], "object"
        elif dtype == "bool":
            values = [each == 1 for each in values]
        return numpy.resize(numpy.array(values, dtype), shape)

    def attempt(
        self,
        run: Callable[[], Any],
        arguments: Mapping[str, Any],
        outputs: Sequence[Slot] = (),
        declared: bool = False,
    ) -> bool:
        """Whether `run` returned. It gives a list, whose numpy arrays are examined.

        `arguments` is for the report. `declared`: the op or the model promises to take their types.
        """
        shown = [f"{name}: {_described(value)}" for name, value in arguments.items()]
        self.record(attempt=shown, is_real=self.has_real_inputs, declared=declared)
        try:
            results = _poisoned(run, _POISONS[0])
        except Exception as error:  # noqa: BLE001
            self.refusal = str(error) or type(error).__name__
            self.record(refused=self.refusal)
            return False
        self._examine(run, results, outputs)
        self.record(returned=True)
        return True

    def tensors(
        self,
        run: Callable[[list[Any]], Any],
        inputs: Sequence[Slot],
        outputs: Sequence[Slot] = (),
    ) -> None:
        """All the attempts for something that takes a list of arrays and returns one."""

        def attempt(arrays: list[Any]) -> bool:
            names = [slot[0] or str(at) for at, slot in enumerate(inputs)]
            sizes = _named_sizes(inputs, arrays)
            promised = [
                (name, dtype, shape and [sizes.get(each, each) for each in shape])
                for name, dtype, shape in outputs
            ]
            return self.attempt(
                lambda: run([each.copy() for each in arrays]),
                dict(zip(names, arrays)),
                promised,
                is_typed,
            )

        def made_up(dtype: str, shape: Sequence[int]) -> list[Any]:
            return [
                self.array(own or dtype, shape if dims is None else [_size(each) for each in dims])
                for _, own, dims in inputs
            ]

        is_typed = all(slot[1] for slot in inputs)
        is_shaped = all(slot[2] is not None for slot in inputs)
        given = self.given([slot[0] for slot in inputs])
        if given is not None:
            arrays = [given[slot[0] or str(at)] for at, slot in enumerate(inputs)]
            for slot, array in zip(inputs, arrays):
                # Only a model declares shapes, and the runtime would refuse before any kernel ran.
                if slot[2] is not None and _contradicts(array, slot):
                    self.record(misfit=slot[0], got=_described(array), wanted=_spelt(*slot[1:]))
                    return
            attempt(arrays)
            return
        for dtype in _ANY_TYPE[: 1 if is_typed else None]:
            for rank in _RANKS[: 1 if is_shaped else None]:
                if attempt(made_up(dtype, [SIDE] * rank)):
                    if not is_shaped:  # A buffer of a fixed size holds the small one.
                        attempt(made_up(dtype, [_LONG_SIDE] + [SIDE] * (rank - 1)))
                    return

    def report(self, rule: str, key: str, fix: str = "", **parameters: Any) -> None:
        """A fault of the backend's own finding. `key` and `fix` are in its catalogue.

        It weighs as a crash would, unless `severity` is among the parameters.
        """
        self.record(rule=rule, key=key, fix=fix, parameters=parameters)

    def skip(self, key: str, **parameters: Any) -> None:
        """Why the op cannot be called. `key` is in the backend's catalogue."""
        self.record(skip=key, parameters=parameters)

    def record(self, **event: Any) -> None:
        with open(self._request["journal"], "a", encoding="ascii") as journal:
            journal.write(json.dumps(event, default=str) + "\n")

    def _keys(self) -> tuple[dict[str, str], bool]:
        """The file's keys by argument, and whether they are surely meant for this op."""
        keys = self._request["arrays"]
        own = [key for key in keys if is_name_of(key.partition("/")[0], self.op) and "/" in key]
        if own:
            return {key.partition("/")[2]: key for key in own}, True
        # A model's inputs may have slashes in their names.
        return {key: key for key in keys if self._is_alone or "/" not in key}, self._is_alone

    def _examine(self, run: Callable[[], Any], results: Any, outputs: Sequence[Slot]) -> None:
        numpy = sys.modules.get("numpy")
        again = None
        for at, array in enumerate(results if isinstance(results, (list, tuple)) else ()):
            if numpy is None or not isinstance(array, numpy.ndarray):
                continue
            slot = outputs[at] if at < len(outputs) else ("", None, None)
            name = slot[0] or str(at)
            if _contradicts(array, slot):
                self.record(contradicts=name, got=_described(array), wanted=_spelt(*slot[1:]))
            stale = _holds_poison(array, _POISONS[0])
            if stale.any():
                try:
                    again = again or _poisoned(run, _POISONS[1])
                    count = int((stale & _holds_poison(again[at], _POISONS[1])).sum())
                except Exception:  # noqa: BLE001  an op with state need not run twice
                    count = 0
                if count:
                    self.record(unwritten=name, count=count, size=int(array.size))


def is_name_of(word: str, op: str) -> bool:
    """With or without its namespace or domain."""
    return word in (op, op.rpartition(":")[2])


def _poisoned(run: Callable[[], Any], poison: int) -> Any:
    """With glibc's malloc filling all new memory with this byte."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "mallopt"):
        return run()
    libc.mallopt(_M_PERTURB, poison ^ 0xFF)
    for size in range(24, 1040, 16):  # The thread's cache hands out memory as it is.
        for _ in range(7):
            libc.malloc(size)
    try:
        return run()
    finally:
        libc.mallopt(_M_PERTURB, 0)


def _holds_poison(array: Any, poison: int) -> Any:
    numpy = sys.modules["numpy"]
    if array.dtype.kind in "OSU" or not array.size:
        return numpy.zeros(0, bool)
    raw = numpy.frombuffer(array.tobytes(), "uint8").reshape(array.size, -1)
    return (raw == poison).all(axis=1)


def _native(array: Any) -> Any:
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _size(dimension: Any) -> int:
    return dimension if isinstance(dimension, int) and dimension >= 0 else SIDE


def _named_sizes(inputs: Sequence[Slot], arrays: Sequence[Any]) -> dict[Any, int]:
    pairs = (zip(slot[2] or (), array.shape) for slot, array in zip(inputs, arrays))
    return {name: size for pair in pairs for name, size in pair if isinstance(name, str)}


def _contradicts(array: Any, slot: Slot) -> bool:
    _, dtype, shape = slot
    if dtype and _type_name(array.dtype) != _type_name(dtype):
        return True
    return shape is not None and (
        len(shape) != array.ndim
        or any(isinstance(one, int) and 0 <= one != other for one, other in zip(shape, array.shape))
    )


def _type_name(dtype: Any) -> str:
    name = str(getattr(dtype, "name", dtype)).rpartition(".")[2]
    return "string" if re.match("str|object|bytes", name) else name


def _spelt(dtype: Any, shape: Sequence[Any] | None) -> str:
    sizes = ("?" if each is None or each == -1 else str(each) for each in shape or ())
    return (_type_name(dtype) if dtype else "") + ("" if shape is None else f"[{','.join(sizes)}]")


def _described(value: Any) -> str:
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return _spelt(value.dtype, list(value.shape))
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_described, value[:4]))}{', ...' * (len(value) > 4)}]"
    return repr(value)[:60]
