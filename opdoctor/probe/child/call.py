"""What a backend's `calls_probe.py` calls one op with: inputs, attempts and their record."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import random
import re
import sys
import tempfile
from importlib import import_module
from typing import Any, Callable, Iterator, Mapping, Optional, Sequence, Tuple

# A name, numpy's name for the type, and the shape. None is "any", and so is a named dimension.
Slot = Tuple[str, Optional[str], Optional[Sequence[Any]]]

SIDE = 4
_OUTPUT = r"out(put)?\d*"
"""The arrays that give an output's type and shape, where the op does not."""
# Of the first input, and of the others: often they are settings.
_SHAPES = (*(([SIDE] * rank,) * 2 for rank in (2, 1, 3, 4)), ([SIDE], [1]), ([1], [1]))
_LONG_SIDE = 300
_ANY_TYPE = ("float32", "int64")
_M_PERTURB = -6
_POISONS = (0x5B, 0x6D)  # As floats they are so large that a sum which starts from one stays it.


class Call:
    def __init__(self, op: str, request: Mapping[str, Any], is_alone: bool) -> None:
        self.op = op
        self.has_real_inputs = self.has_reported = False
        self._poison = 0
        self._examined: set[tuple[str, ...]] = set()
        self.refusal = ""
        """What the last attempt raised."""
        self.extras: dict[str, Any] = {}
        """The arrays that came with those for `given`'s arguments, such as attributes."""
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
        if not (set(wanted) <= set(keys) and (wanted or is_named)):
            ordered = _in_order(keys, is_named or not any(names))
            # With one of its names among them, a slip in another would swap the arguments.
            if not ordered or len(ordered) != len(wanted) or set(keys) & set(wanted):
                self.record(wants=wanted)
                return None
            rest = {name: key for name, key in keys.items() if name not in ordered}
            keys = {**dict(zip(wanted, map(keys.__getitem__, ordered))), **rest}
        self.has_real_inputs = True
        self.record(took=list(keys.values()), is_named=is_named)
        with import_module("numpy").load(self._request["inputs"], allow_pickle=False) as arrays:
            found = {name: _native(arrays[key]) for name, key in keys.items()}
        self.extras = {name: array for name, array in found.items() if name not in wanted}
        return found

    def count_given(self) -> int:
        """For an op that does not say how many inputs it has."""
        return len(_in_order(self._keys()[0], True))

    def shapes_given(self) -> dict[str, list[int]]:
        keys = self._keys()[0]
        return {name: self._request["arrays"][key] for name, key in keys.items()}

    def doubt_inputs(self) -> None:
        """Part of the call had to be guessed, so a refusal may not be the arrays' fault."""
        self.record(guessed=True)

    def doubt_outputs(self) -> None:
        """Their shapes had to be guessed, so a sound kernel may write past their ends."""
        self.record(outputs_guessed=True)

    def withdraw(self) -> None:
        """The last attempt only showed how to make the next, and says nothing of the op."""
        self.record(withdrawn=True)

    def unwritten(self, like: Any) -> Any:
        """Within an attempt: an output for a kernel to fill."""
        numpy = import_module("numpy")
        return numpy.full(like.nbytes, self._poison, "uint8").view(like.dtype).reshape(like.shape)

    def stop(self) -> None:
        """From within a callback, where no exception gets through."""
        self.record(finished=True)
        os._exit(0)

    def prepare(self, make: Callable[[], Any], must_work: bool = True) -> Any:
        """For the user's code that runs before there are inputs, as when a model is opened."""
        self.record(preparing=True)
        try:
            return make()
        except Exception as error:
            if must_work:
                self.record(unopened=str(error))
            raise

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
        examine: bool = True,
    ) -> bool:
        """Whether `run` returned. It gives a list, whose numpy arrays are examined.

        It is then run again on filled memory, to see what it leaves unwritten.
        `arguments` is for the report. `declared`: the op or the model promises to take their types.
        """
        shown = [f"{name}: {_described(value)}" for name, value in arguments.items()]
        self.record(attempt=shown, is_real=self.has_real_inputs, declared=declared)
        try:
            results = self._run(run)
        except Exception as error:  # noqa: BLE001
            self.refusal = str(error) or type(error).__name__
            self.record(refused=self.refusal)
            return False
        self.record(returned=True)
        if examine:
            self._examine(run, results, outputs)
        return True

    def tensors(
        self,
        run: Callable[[list[Any]], Any],
        inputs: Sequence[Slot],
        outputs: Sequence[Slot] = (),
        is_model: bool = False,
    ) -> bool:
        """All the attempts for what takes a list of arrays and returns one. True if one returned.

        `outputs` is read after each, so `run` may fill it.
        """

        def attempt(arrays: list[Any]) -> bool:
            names = [slot[0] or str(at) for at, slot in enumerate(inputs)]
            sizes = _named_sizes(inputs, arrays)
            promised: list[Slot] = []
            copies: list[Any] = []

            def on_copies() -> Any:
                copies[:] = [each.copy() for each in arrays]
                results = run(copies)
                promised[:] = [
                    (name, dtype, shape and [sizes.get(each, each) for each in shape])
                    for name, dtype, shape in outputs
                ]
                return results

            declared = is_typed and not self.has_real_inputs
            returned = self.attempt(on_copies, dict(zip(names, arrays)), promised, declared)
            for name, before, after in zip(names, arrays, copies) if returned else ():
                if before.dtype.kind != "O" and before.tobytes() != after.tobytes():
                    self.record(modified=name)
            return returned

        def made_up(dtype: str, *shapes: Sequence[int]) -> list[Any]:
            return [
                self.array(own or dtype, shapes[at > 0] if dims is None else [*map(_size, dims)])
                for at, (_, own, dims) in enumerate(inputs)
            ]

        is_typed = all(slot[1] for slot in inputs)
        is_shaped = all(slot[2] is not None for slot in inputs)
        given = self.given([slot[0] for slot in inputs])
        if given is not None:
            arrays = [given[slot[0] or str(at)] for at, slot in enumerate(inputs)]
            for slot, array in zip(inputs, arrays):
                # The runtime would refuse it before any kernel ran.
                if (is_model or slot[2] is not None) and _contradicts(array, slot):
                    self.record(misfit=slot[0], got=_described(array), wanted=_spelt(*slot[1:]))
                    return False
            return attempt(arrays)
        for dtype in _ANY_TYPE[: 1 if is_typed else None]:
            for shapes in _SHAPES[: 1 if is_shaped else None]:
                if attempt(made_up(dtype, *shapes)):
                    if not is_shaped:  # A buffer of a fixed size holds the small one.
                        longer = ([_LONG_SIDE, *x[1:]] if x[0] == SIDE else x for x in shapes)
                        attempt(made_up(dtype, *longer))
                    return True
                if self.has_reported:
                    return False
        return False

    def report(self, rule: str, key: str, fix: str = "", **parameters: Any) -> None:
        """A fault of the backend's own finding. `key` and `fix` are in its catalogue.

        It weighs as a crash would, unless `severity` is among the parameters.
        """
        self.has_reported = True
        self.record(rule=rule, key=key, fix=fix, parameters=parameters)

    def skip(self, key: str, **parameters: Any) -> None:
        """Why the op cannot be called. `key` is in the backend's catalogue."""
        self.record(skip=key, parameters=parameters)

    def record(self, **event: Any) -> None:
        with open(self._request["journal"], "a", encoding="ascii") as journal:
            journal.write(json.dumps(event, default=str) + "\n")

    def _run(self, run: Callable[[], Any], poison: int = 0) -> Any:
        self._poison, request = poison, self._request
        # A made-up string may be taken for the name of a file to write.
        stays = self.has_real_inputs or request["models"] or request["artifacts"]
        with _new_memory_filled(poison), _in_folder(None if stays else request["folder"]):
            return run()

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
        listed = enumerate(results if isinstance(results, (list, tuple)) else ())
        arrays = {at: each for at, each in listed if numpy and isinstance(each, numpy.ndarray)}
        slots = {at: outputs[at] if at < len(outputs) else ("", None, None) for at in arrays}
        for at, (name, *promised) in slots.items():
            if _contradicts(arrays[at], slots[at]):
                got, wanted = _described(arrays[at]), _spelt(*promised)
                self.record(contradicts=name or str(at), got=got, wanted=wanted)
        types = tuple(each.dtype.name for each in arrays.values())
        if not arrays or types in self._examined:
            return
        self._examined.add(types)
        # Only now, since it also breaks what works by luck, such as a use of freed memory.
        self.record(poisoning=True)
        with contextlib.suppress(Exception):  # An op with state need not run twice.
            first = self._run(run, _POISONS[0])
            stale = {at: _holds_poison(first[at], _POISONS[0]) for at in arrays}
            if any(each.any() for each in stale.values()):
                second = self._run(run, _POISONS[1])
                for at, slot in slots.items():
                    count = int((stale[at] & _holds_poison(second[at], _POISONS[1])).sum())
                    if count:
                        self.record(unwritten=slot[0] or str(at), count=count, size=stale[at].size)
        self.record(poisoning=False)


def is_name_of(word: str, op: str) -> bool:
    """With or without its namespace or domain."""
    return word in (op, op.rpartition(":")[2])


def _in_order(keys: Mapping[str, str], whatever_their_names: bool) -> list[str]:
    """The arrays that stand for arguments by position. Beside numbered ones, others are extras."""
    numbered = [name for name in keys if re.fullmatch(r"(arr_)?\d+", name)]
    numbered.sort(key=lambda name: int(name.rpartition("_")[2]))
    others = [name for name in keys if not re.fullmatch(_OUTPUT, name)]
    return numbered or (others if whatever_their_names else [])


@contextlib.contextmanager
def _in_folder(parent: str | None) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(tempfile.mkdtemp(dir=parent) if parent else before)
    try:
        yield
    finally:
        os.chdir(before)


@contextlib.contextmanager
def _new_memory_filled(poison: int) -> Iterator[None]:
    """Only glibc's malloc can."""
    libc = ctypes.CDLL(None) if poison and sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "mallopt"):
        yield
        return
    libc.mallopt(_M_PERTURB, poison ^ 0xFF)
    for size in range(24, 1040, 16):  # The thread's cache hands out memory as it is.
        for _ in range(7):
            libc.malloc(size)
    try:
        yield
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
