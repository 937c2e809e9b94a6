"""Evaluate a script's expressions as far as its text allows, recording what they do."""

from __future__ import annotations

import ast
import builtins
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from . import python_library as library
from .python_state import State
from .python_values import (
    HOLE,
    UNKNOWN,
    Doubt,
    Foreign,
    Function,
    Idioms,
    Method,
    Namespace,
    Scope,
    Wrapped,
    either,
    text_of,
    truth_of,
)

ENVIRON = Foreign("os.environ")
_LONGEST_NAME = 200
_MOST_STEPS = 40_000
# What a framework calls when one of its layers is called.
_CALLED_BY_FRAMEWORKS = ("__call__", "construct", "forward", "call")


class Expressions:
    """The walk through statements completes this with `run_function`."""

    def __init__(self, path: str, folder: str, idioms: Idioms) -> None:
        self.state = State(path, folder)
        self._idioms = idioms
        self.functions: list[Function] = []
        self._steps = 0
        self._environ: dict[str, Any] = {}
        self._option_defaults: dict[str, Any] = {}

    def run_function(self, function: Function, given: Sequence[Any], named: dict[str, Any]) -> Any:
        raise NotImplementedError

    @property
    def is_over_budget(self) -> bool:
        """From here on no loop is unrolled and no call is followed, so that the walk ends."""
        return self._steps > _MOST_STEPS

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self._steps += 1
        match node:
            case ast.Constant(value=constant):
                return text_of(constant) if isinstance(constant, bytes) else constant
            case ast.Name(id=name):
                return scope[name] if name in scope else _global(name)
            case ast.Attribute(value=owner, attr=name):
                found = self.value(owner, scope)
                self.state.line = node.end_lineno or node.lineno
                return self.attribute(found, name)
            case ast.Call():
                return self._call(node, scope)
            case ast.JoinedStr(values=parts):
                return library.bounded("".join(text_of(self.value(part, scope)) for part in parts))
            case ast.FormattedValue(value=inner, conversion=-1 | 115, format_spec=None):
                return self.value(inner, scope)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return library.bounded([self.value(item, scope) for item in items])
            case ast.Dict(keys=keys, values=values):
                names = [text_of(self.value(key, scope)) if key else HOLE for key in keys]
                return dict(zip(names, [self.value(each, scope) for each in values], strict=True))
            case ast.BinOp(left=left, op=operation, right=right):
                return self.combine(self.value(left, scope), operation, self.value(right, scope))
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                ours, theirs = self.value(left, scope), self.value(right, scope)
                return library.compare(ours, comparison, theirs)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                truth = truth_of(self.value(operand, scope))
                return UNKNOWN if truth is None else not truth
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return -number
            case ast.Subscript(value=container, slice=key):
                return self._item(self.value(container, scope), self.value(key, scope))
            case ast.BoolOp():
                return self._short_circuit(node, scope)
            case ast.IfExp():
                return self._choice(node, scope)
            case ast.NamedExpr(target=target, value=inner):
                self.assign(target, result := self.value(inner, scope), scope)
                return result
            case ast.Lambda():
                return self.define(node, scope)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node, scope.new_child())
        self.visit_parts(node, scope)
        return UNKNOWN

    def visit_parts(self, node: ast.AST, scope: Scope) -> None:
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.expr):
                self.value(part, scope)

    def combine(self, left: Any, operation: ast.operator, right: Any) -> Any:
        result = library.combine(left, operation, right)
        made = tuple(each for each in (left, right) if isinstance(each, Foreign) and each.origin)
        if result is UNKNOWN and made:
            return Foreign("?", self.state.record("operation", "?", arguments=made))
        return result

    def attribute(self, owner: Any, name: str) -> Any:
        is_object = isinstance(owner, Namespace) and owner.kind == "object"
        is_inherited = isinstance(owner, Wrapped) or (is_object and name not in owner.names)
        if is_inherited and re.fullmatch(self._idioms.chains, name):
            return Method(owner, name)
        if isinstance(owner, Wrapped):
            return UNKNOWN
        if isinstance(owner, Namespace):
            found = owner.names.get(name, UNKNOWN)
            if isinstance(found, Function) and _takes_its_owner(found, owner):
                return Method(owner, found)
            return found
        if not isinstance(owner, Foreign):
            known = library.path_attribute(owner, name) if isinstance(owner, PurePath) else None
            return Method(owner, name) if known is None else known
        if owner.is_unknown or len(owner.name) > _LONGEST_NAME:
            return Foreign(f"?.{name}", owner.origin)
        if owner.name.endswith(".parse_args()"):
            return self._option_defaults.get(name, UNKNOWN)
        path = f"{owner.name}.{name}"
        self.state.record("attribute", path, origin=owner.origin)
        return library.CONSTANTS.get(path, Foreign(path, owner.origin))

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(id=name):
                self.state.bind(_home_of(name, scope), name, value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                fits = isinstance(value, list) and len(value) == len(targets)
                for index, each in enumerate(targets):
                    self.assign(each, value[index] if fits else UNKNOWN, scope)
            case ast.Starred(value=inner):
                self.assign(inner, UNKNOWN, scope)
            case ast.Attribute(value=owner_node, attr=name):
                owner = self.value(owner_node, scope)
                if isinstance(owner, Namespace):
                    self.state.bind(owner.names.maps[0], name, value)
                elif isinstance(owner, Foreign):
                    self.state.record("assignment", f"{owner.name}.{name}", arguments=(value,))
                    if owner.name.endswith(".parse_args()"):
                        self.state.bind(self._option_defaults, name, value)
            case ast.Subscript(value=container_node, slice=key_node):
                container, key = self.value(container_node, scope), self.value(key_node, scope)
                if container == ENVIRON:
                    self.state.line = target.lineno
                    self._set_variable(key, value)
                elif isinstance(container, dict):
                    self.state.bind(container, text_of(key), value)

    def define(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope
    ) -> Function:
        spec = node.args
        last_first = reversed([*spec.posonlyargs, *spec.args]), reversed(spec.defaults)
        pairs = [
            *zip(*last_first, strict=False),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        defaults = {each.arg: self.value(default, scope) for each, default in pairs if default}
        self.functions.append(Function(node, scope, self.state.path, defaults))
        return self.functions[-1]

    def call(self, callee: Any, given: Sequence[Any], named: dict[str, Any]) -> Any:
        match callee:
            case Function():
                return self.run_function(callee, given, named)
            case Method(owner=owner, function=Function() as function):
                return self.run_function(function, [owner, *given], named)
            case Method(owner=Namespace() | Wrapped() as owner):
                return owner
            case Wrapped(inner=inner, by=wrapper):
                with self.state.under(wrapper), self.state.doubting("later"):
                    return self.call(inner, given, named)
            case Method(owner=PurePath() as path, function=str(name)):
                return self._foreign_call(Foreign(f"pathlib.Path.{name}"), [path, *given], named)
            case Method(owner=owner, function=str(name)):
                return library.apply_method(owner, name, given, named)
            case Namespace(kind="class"):
                made = Namespace("object", callee.names.new_child())
                self.call(self.attribute(made, "__init__"), given, named)
                return made
            case Namespace(kind="object"):
                methods = (self.attribute(callee, name) for name in _CALLED_BY_FRAMEWORKS)
                method = next((each for each in methods if isinstance(each, Method)), UNKNOWN)
                return self.call(method, given, named)
        return self._foreign_call(callee if isinstance(callee, Foreign) else UNKNOWN, given, named)

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        callee, given = self.value(node.func, scope), []
        named: dict[str, Any] = {}
        for argument in node.args:
            value = self.value(argument, scope)
            if isinstance(argument, ast.Starred) or named:
                named["*"] = UNKNOWN
            else:
                given.append(value)
        for keyword in node.keywords:
            value = self.value(keyword.value, scope)
            named[keyword.arg or "*"] = value if keyword.arg else UNKNOWN
        self.state.line = node.func.end_lineno or node.lineno
        return self.call(callee, given, named)

    def _foreign_call(self, callee: Foreign, given: Sequence[Any], named: dict[str, Any]) -> Any:
        name = callee.name
        if (known := library.apply_function(name, given, self.state.folder)) is not None:
            return UNKNOWN if "*" in named else known
        event = self.state.record(
            "call", name, arguments=tuple(given), keywords=named, origin=callee.origin
        )
        first, second = event.argument(0, "key"), event.argument(1, "default")
        if name in ("os.getenv", "os.environ.get"):
            return self._read_variable(first, UNKNOWN if second is None else second)
        if name in ("os.putenv", "os.environ.setdefault"):
            self._set_variable(first, second)
        elif name == "os.chdir" and not self.state.is_ruled_out:
            self.state.folder = library.absolute(self.state.folder, text_of(first))
        elif name == "os.environ.update":
            for key, value in {**(first if isinstance(first, dict) else {}), **named}.items():
                self._set_variable(key, value)
        elif name.endswith(".add_argument") and "default" in named:
            option = max(map(text_of, given), key=len, default="").lstrip("-").replace("-", "_")
            self._option_defaults[text_of(named.get("dest", option))] = _if_file_name(
                named["default"]
            )
        elif name.endswith(".get_path_to_datafile"):  # TensorFlow's: beside the calling file.
            return os.path.join(os.path.dirname(os.path.abspath(self.state.path)), text_of(first))
        result = Foreign("?" if callee.is_unknown else f"{name}()", event)
        if given and re.fullmatch(self._idioms.wraps, name):
            return Wrapped(first, result)
        if given and re.fullmatch(self._idioms.runs, name):
            items, by_name = event.argument(1, "args"), event.argument(2, "kwargs") or {}
            is_known = isinstance(items, list) and isinstance(by_name, dict) and HOLE not in by_name
            arguments = (items, by_name) if is_known else ([], {"*": UNKNOWN})
            self.call(Wrapped(first, result), *arguments)
        return result

    def _set_variable(self, key: Any, value: Any) -> None:
        self.state.record("setting", text_of(key), arguments=(value,))
        self.state.bind(self._environ, text_of(key), value)

    def _read_variable(self, key: Any, default: Any) -> Any:
        self.state.record("reading", text_of(key))
        return self._environ.get(text_of(key), _if_file_name(default))

    def _item(self, container: Any, key: Any) -> Any:
        if container == ENVIRON:
            return self._read_variable(key, UNKNOWN)
        return library.item_of(container, key)

    def _short_circuit(self, node: ast.BoolOp, scope: Scope) -> Any:
        stops_at = isinstance(node.op, ast.Or)
        for index, operand in enumerate(node.values, 1):
            result = self.value(operand, scope)
            if (truth := truth_of(result)) in (None, stops_at) and index < len(node.values):
                with self.state.doubting("branch" if truth is None else "dead"):
                    for rest in node.values[index:]:
                        self.value(rest, scope)
                return UNKNOWN if truth is None else result
        return result

    def _choice(self, node: ast.IfExp, scope: Scope) -> Any:
        truth, results = truth_of(self.value(node.test, scope)), {}
        for side, part in ((True, node.body), (False, node.orelse)):
            doubt: Doubt = "branch" if truth is None else "dead"
            with self.state.doubting(None if truth == side else doubt):
                results[side] = self.value(part, scope)
        return either(*results.values()) if truth is None else results[truth]

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp, scope: Scope
    ) -> Any:
        first = node.generators[0]
        items = self.value(first.iter, scope)
        is_plain = isinstance(node, ast.ListComp) and len(node.generators) == 1 and not first.ifs
        if isinstance(node, ast.ListComp) and is_plain and isinstance(items, list):
            results = []
            for item in [UNKNOWN] if self.is_over_budget else list(items):
                self.assign(first.target, item, scope)
                results.append(self.value(node.elt, scope))
            return results
        with self.state.doubting("branch"):
            for loop in node.generators:
                self.assign(loop.target, UNKNOWN, scope)
                for test in loop.ifs:
                    self.value(test, scope)
            self.visit_parts(node, scope)
        return UNKNOWN


def declare_outer(names: Sequence[str], scope: Scope) -> None:
    """For `global` and `nonlocal`."""
    scope.maps[0].update({f"outer {name}": True for name in names})


def _home_of(name: str, scope: Scope) -> Any:
    if f"outer {name}" not in scope.maps[0]:
        return scope.maps[0]
    return next((names for names in scope.maps[1:] if name in names), scope.maps[-1])


def _global(name: str) -> Foreign:
    if name in ("CDLL", "cdll"):  # After `from ctypes import *`.
        return Foreign(f"ctypes.{name}")
    return Foreign(name if hasattr(builtins, name) or name in ("exit", "quit") else f"?.{name}")


def _takes_its_owner(function: Function, owner: Namespace) -> bool:
    decorators = {getattr(each, "id", "") for each in getattr(function.node, "decorator_list", ())}
    if owner.kind == "object":
        return "staticmethod" not in decorators and function not in owner.names.maps[0].values()
    return owner.kind == "class" and "classmethod" in decorators


def _if_file_name(default: Any) -> Any:
    """Other defaults are left unknown: a branch that the user chooses may be taken either way."""
    return default if "." in text_of(default) else UNKNOWN
