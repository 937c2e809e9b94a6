"""Walk through a Python script as the interpreter would, running none of it.

Calls of its own functions and imports of the modules beside it are followed, so the events come
in the order in which they happen. Where that is not certain, each event says why.
"""

from __future__ import annotations

import ast
import codecs
import os
import re
import sys
from collections import ChainMap
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache, reduce
from typing import Any, Literal

from .python_expressions import Expressions, declare_outer
from .python_syntax import parse_source
from .python_values import (
    UNKNOWN,
    Doubt,
    Event,
    Foreign,
    Function,
    Idioms,
    Namespace,
    Scope,
    either,
    truth_of,
)

LARGEST_SCRIPT = 2 << 20
_CODING_LINE = re.compile(rb"(?:.*\n)?.*coding[:=]")
_DEEPEST_CALL = 12
_MOST_MODULES = 40
_EXITS = ("sys.exit", "exit", "quit", "os._exit")
_SWALLOWS = re.compile(r"(?i)suppress|raises")

Way = Literal["next", "return", "break", "continue"]
Flow = frozenset[Way]
"""The ways in which a statement can end. It is empty if the script surely ends there."""
_NEXT: Flow = frozenset({"next"})


class ScriptError(ValueError):
    def __init__(self, cause: str, line: int = 0, reason: str = "") -> None:
        """`cause` is `unreadable`, `large`, `utf16`, `syntax` or `nested`."""
        super().__init__(cause)
        self.cause, self.line, self.reason = cause, line, reason


def read_events(
    path: str, folder: str, never_local: Collection[str] = (), idioms: Idioms | None = None
) -> list[Event]:
    """As if started in `folder`. The modules `never_local` are not followed, wherever they are."""
    walk = _Walk(path, folder, never_local, idioms or Idioms())
    try:
        walk.run_module(path, "__main__")
        walk.run_uncalled()
    except (RecursionError, MemoryError):
        raise ScriptError("nested") from None
    return walk.state.events


def _parse(path: str) -> ast.Module:
    try:
        with open(path, "rb") as file:
            source = file.read(LARGEST_SCRIPT + 1)
    except OSError as error:
        raise ScriptError("unreadable", reason=error.strerror or "") from None
    if len(source) > LARGEST_SCRIPT:
        raise ScriptError("large")
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ScriptError("utf16")
    try:
        tree = parse_source(source)
        if not _CODING_LINE.match(source):
            source.decode()  # Unlike Python itself, `ast` lets any bytes pass in a comment.
    except UnicodeDecodeError as error:
        raise ScriptError("syntax", source.count(b"\n", 0, error.start) + 1, str(error)) from None
    except SyntaxError as error:
        raise ScriptError("syntax", error.lineno or 1, error.msg) from None
    except ValueError as error:
        raise ScriptError("syntax", 1, str(error)) from None
    return tree


class _Walk(Expressions):
    def __init__(
        self, path: str, folder: str, never_local: Collection[str], idioms: Idioms
    ) -> None:
        super().__init__(path, folder, idioms)
        self._root = os.path.dirname(path)
        self._never_local = {*never_local, *sys.stdlib_module_names}
        self._modules: dict[str, Namespace] = {}
        self._classes: list[Namespace] = []
        self._called: set[ast.AST] = set()
        self._running: list[tuple[Function, list[Any]]] = []
        """Each function under way, with the values that it may return."""

    def run_module(self, path: str, name: str) -> Namespace:
        if (real := os.path.realpath(path)) not in self._modules:
            tree = _parse(path)
            scope: Scope = ChainMap({"__name__": name, "__file__": os.path.abspath(path)})
            self._modules[real] = Namespace("module", scope)
            with self.state.inside(path):
                self._block(tree.body, scope)
        return self._modules[real]

    def run_uncalled(self) -> None:
        """A framework or another module may call the rest, with any arguments."""
        with self.state.doubting("uncalled"):
            for cls in list(self._classes):
                made = Namespace("object", cls.names.new_child())
                for name in sorted(cls.names.maps[0], key=lambda name: name != "__init__"):
                    member = cls.names[name]
                    if isinstance(member, Function) and member.node not in self._called:
                        self._enter(member, [made], {})
            for function in self.functions:
                if function.node not in self._called:
                    self._enter(function, [], {})

    def run_function(self, function: Function, given: Sequence[Any], named: dict[str, Any]) -> Any:
        is_recursive = any(function.node is other.node for other, _ in self._running)
        if is_recursive or self.is_over_budget or len(self._running) > _DEEPEST_CALL:
            self.state.record("call", "?", arguments=tuple(given), keywords=named)
            return UNKNOWN
        return self._enter(function, given, named)

    def _enter(self, function: Function, given: Sequence[Any], named: dict[str, Any]) -> Any:
        node, spec = function.node, function.node.args
        self._called.add(node)
        positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        others = [each.arg for each in (*spec.kwonlyargs, spec.vararg, spec.kwarg) if each]
        names = dict.fromkeys((*positional, *others), UNKNOWN)
        names |= {} if "*" in named else function.defaults
        names |= {name: value for name, value in named.items() if name in names}
        scope = function.scope.new_child(names | dict(zip(positional, given, strict=False)))
        results: list[Any] = []
        self._running.append((function, results))
        with self.state.inside(function.path), self.state.under(*function.decorators):
            if isinstance(node, ast.Lambda):
                results.append(self.value(node.body, scope))
            else:
                with self.state.doubting(None if _runs_when_called(node) else "later"):
                    results += [None] * ("next" in self._block(node.body, scope))
        self._running.pop()
        is_plain = isinstance(node, ast.Lambda) or not _is_generator(node)
        return reduce(either, results) if results and is_plain else UNKNOWN

    def _block(self, body: Sequence[ast.stmt], scope: Scope) -> Flow:
        early: Flow = frozenset()
        for index, statement in enumerate(body):
            self.state.line = statement.lineno
            with self.state.doubting("later" if early else None):
                flow = self._statement(statement, scope)
            early |= flow - _NEXT
            if "next" not in flow:
                self._rule_out(body[index + 1 :], scope)
                return early
        return early | _NEXT

    def _rule_out(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        """The values that rule it out may be wrong, so its events are still worth having."""
        results = self._running[-1][1] if self._running else []
        count = len(results)
        if body:
            with self.state.aside("dead"):
                self._block(body, scope)
        del results[count:]

    def _statement(self, node: ast.stmt, scope: Scope) -> Flow:
        match node:
            case ast.Expr(value=expression):
                return self._ending(self.value(expression, scope))
            case ast.Assign(targets=targets, value=expression):
                value = self.value(expression, scope)
                for target in targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as expression):
                self.assign(target, self.value(expression, scope), scope)
            case ast.AugAssign(target=target, op=operation, value=expression):
                ours, theirs = self.value(target, scope), self.value(expression, scope)
                self.assign(target, self.combine(ours, operation, theirs), scope)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                decorators = tuple(self.value(each, scope) for each in node.decorator_list)
                function = self.define(node, scope)
                function.decorators = decorators
                self.state.bind(scope.maps[0], node.name, function)
            case ast.ClassDef():
                self._class(node, scope)
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                declare_outer(names, scope)
            case ast.If():
                return self._if(node, scope)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node, scope)
            case ast.With() | ast.AsyncWith():
                return self._with(node, scope)
            case ast.Match(subject=subject, cases=cases):
                self.value(subject, scope)
                return self._one_of([[], *(case.body for case in cases)], scope)
            case ast.Return(value=returned):
                result = self.value(returned, scope) if returned else None
                if self._running:
                    self._running[-1][1].append(result)
                return frozenset({"return"})
            case ast.Break() | ast.Continue():
                return frozenset({"break" if isinstance(node, ast.Break) else "continue"})
            case ast.Raise(exc=raised):
                return self._ending(self.value(raised, scope) if raised else None) - _NEXT
            case _ if hasattr(node, "handlers"):  # `try`, with `except` or `except*`.
                return self._try(node, scope)
            case _:
                self.visit_parts(node, scope)
        return _NEXT

    def _ending(self, result: Any) -> Flow:
        """For a statement's value, which may be that of a call that does not return."""
        call = result.origin if isinstance(result, Foreign) else None
        if call is None or result.name != f"{call.name}()":
            return _NEXT
        is_exit = call.name in (*_EXITS, "SystemExit")
        if not (is_exit or call.name.startswith("os.exec")):
            return _NEXT
        if not (is_exit and call.argument(0)) and not self.state.is_ruled_out:
            self.state.may_have_ended = True
        return frozenset()

    def _if(self, node: ast.If, scope: Scope) -> Flow:
        truth = truth_of(self.value(node.test, scope))
        if truth is None:
            return self._one_of([node.body, node.orelse], scope)
        self._rule_out(node.orelse if truth else node.body, scope)
        # A script that gives up because a file is not here may well run elsewhere.
        return self._block(node.body if truth else node.orelse, scope) or _NEXT

    def _one_of(self, bodies: Sequence[Sequence[ast.stmt]], scope: Scope) -> Flow:
        flows, ways = [], []
        for body in bodies:
            with self.state.aside("branch") as made:
                flows.append(self._block(body, scope))
            ways += [made] * bool(flows[-1])
        self.state.join(ways)
        return frozenset().union(*flows)

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, scope: Scope) -> Flow:
        items = self.value(node.test if isinstance(node, ast.While) else node.iter, scope)
        seen: Flow = frozenset()
        if (
            isinstance(node, ast.For)
            and isinstance(items, list)
            and items
            and not self.is_over_budget
        ):
            for item in list(items):
                self.assign(node.target, item, scope)
                with self.state.doubting("branch" if seen & {"break", "return"} else None):
                    flow = self._block(node.body, scope)
                seen |= flow
                if not flow & {"next", "continue"}:
                    return flow & {"return"} | (_NEXT if "break" in seen else frozenset())
                if self.is_over_budget:
                    break
        else:
            with self.state.aside("later") as made:
                # What one round binds, the next may read.
                for name in _names_bound_in(node):
                    self.assign(name, UNKNOWN, scope)
                seen = self._block(node.body, scope)
            self.state.join([{}, made])
        if "break" in seen:
            return self._one_of([[], node.orelse], scope) | seen & {"return"}
        return self._block(node.orelse, scope) | seen & {"return"}

    def _with(self, node: ast.With | ast.AsyncWith, scope: Scope) -> Flow:
        with ExitStack() as stack:
            for item in node.items:
                manager = self.value(item.context_expr, scope)
                call = manager.origin if isinstance(manager, Foreign) else None
                stack.enter_context(self.state.under(manager))
                if call and _SWALLOWS.search(call.name):
                    stack.enter_context(self.state.doubting("silenced"))
                if item.optional_vars:
                    is_foreign = isinstance(manager, Foreign)
                    self.assign(item.optional_vars, manager if is_foreign else UNKNOWN, scope)
            return self._block(node.body, scope) or _NEXT

    def _try(self, node: Any, scope: Scope) -> Flow:
        """The body is taken to succeed, and the handlers are looked at on the side."""
        with self.state.doubting(_effect_of(node.handlers)):
            flow = self._block([*node.body, *node.orelse], scope)
        for handler in node.handlers:
            with self.state.aside("branch"):
                if handler.name:
                    self.state.bind(scope.maps[0], handler.name, UNKNOWN)
                flow |= self._block(handler.body, scope)
        last = self._block(node.finalbody, scope)
        return (flow if "next" in last else frozenset()) | last - _NEXT

    def _class(self, node: ast.ClassDef, scope: Scope) -> None:
        bases = [self.value(base, scope) for base in node.bases]
        inner = scope.new_child()
        self._block(node.body, inner)
        for member in inner.maps[0].values():
            if isinstance(member, Function) and member.scope is inner:
                member.scope = scope
        inherited = [base.names for base in bases if isinstance(base, Namespace)]
        members = {name: value for names in reversed(inherited) for name, value in names.items()}
        self._classes.append(Namespace("class", ChainMap(inner.maps[0], members)))
        self.state.bind(scope.maps[0], node.name, self._classes[-1])

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = self._module(alias.name), alias.name.partition(".")[0]
                if not alias.asname and top != alias.name:
                    module = Foreign(top) if isinstance(module, Foreign) else UNKNOWN
                self.state.bind(scope.maps[0], alias.asname or top, module)
            return
        module = self._module(node.module or "", node.level)
        for alias in node.names:
            if alias.name == "*" and isinstance(module, Namespace):
                for name, value in list(module.names.items()):
                    if not name.startswith("_"):
                        self.state.bind(scope.maps[0], name, value)
            elif alias.name != "*":
                if isinstance(module, Namespace) and alias.name not in module.names:
                    value = self._module(f"{node.module or ''}.{alias.name}".strip("."), node.level)
                else:
                    value = self.attribute(module, alias.name)
                self.state.bind(scope.maps[0], alias.asname or alias.name, value)

    def _module(self, name: str, level: int = 0) -> Namespace | Foreign:
        parts, module = name.split("."), None
        here = os.path.dirname(self.state.path)
        folder = os.path.join(here, *[os.pardir] * (level - 1)) if level else self._root
        for depth in range(1, len(parts) + 1) if level or parts[0] not in self._never_local else ():
            stem, module = os.path.join(folder, *parts[:depth]), None
            for path in filter(os.path.isfile, (os.path.join(stem, "__init__.py"), f"{stem}.py")):
                with suppress(ScriptError):
                    has_room = len(self._modules) < _MOST_MODULES and not self.is_over_budget
                    module = module or (self.run_module(path, name) if has_room else None)
        if module is None:
            self.state.record("import", "." * level + name)
        return module or (UNKNOWN if level else Foreign(name))


def _effect_of(handlers: Sequence[ast.ExceptHandler]) -> Doubt | None:
    """None if the script still fails whenever the body does."""
    going_on = [handler for handler in handlers if not _fails(handler.body[-1])]
    if not going_on:
        return None
    parts = (part for handler in going_on for part in ast.walk(handler))
    return "caught" if any(isinstance(part, ast.Call) for part in parts) else "silenced"


def _fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=called, args=[status])):
            return ast.unparse(called) in _EXITS and ast.unparse(status) not in ("0", "None")
    return isinstance(statement, ast.Raise)


@lru_cache(maxsize=1024)
def _names_bound_in(loop: ast.stmt) -> list[ast.Name]:
    names = (part for part in ast.walk(loop) if isinstance(part, ast.Name))
    return [name for name in names if isinstance(name.ctx, ast.Store)]


def _runs_when_called(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    decorators = {getattr(each, "id", "") for each in node.decorator_list}
    return decorators <= {"staticmethod", "classmethod"} and not _is_generator(node)


@lru_cache(maxsize=1024)
def _is_generator(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    yields = (isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
    return isinstance(node, ast.AsyncFunctionDef) or any(yields)
