"""Translates the NumPy statements that feed one tensor into torch, with the functions that they call."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import cast

from exportable.authoring import Code, Kind
from exportable.facts.dependence import array_source
from exportable.facts.sizes.origins import takes_arrays
from exportable.syntax.nodes import (
    Function,
    bind,
    blocks,
    dotted,
    last_name,
    leaves,
    names_in,
    parameters,
    statements,
    walk,
)
from exportable_rules.graph._array_calls import Calls
from exportable_rules.graph._array_inputs import input_arrays
from exportable_rules.graph._array_terms import (
    OF_TENSOR,
    SIZES,
    TYPE,
    WIDE,
    ArrayExpression,
    Untranslatable,
    built,
    called_name,
    entered,
    is_whole,
    promoted,
)
from exportable_rules.graph._array_twins import twin_of
from exportable_rules.graph._numpy_names import ENTRIES, TYPES

_CASTS = ("float", "half", "double", "long", "int", "bool", "type_as", "type")
_MOST_NESTED_CALLS = 4


def feeding(code: Code, results: Iterable[ast.expr]) -> list[ast.stmt]:
    """The statements of a function that assign, fill or append to the arrays behind some of its expressions."""
    results = list(results)
    function = code.function(results[0]) if results else None
    wanted, found = _array_names(code, *results), []
    pending = [each for each in statements(function.body) if not blocks(each)] if function else []
    while new := [statement for statement in pending if _changed_by(statement) & wanted]:
        found += new
        pending = [statement for statement in pending if statement not in new]
        wanted |= _array_names(code, *(each.value for each in new if getattr(each, "value", None)))  # type: ignore[attr-defined]
    return found


def _array_names(code: Code, *nodes: ast.expr) -> set[str]:
    names = [node for node in walk(*nodes) if isinstance(node, ast.Name)]
    plain = (Kind.INT, Kind.FLOAT, Kind.NUMBER, Kind.SHAPE, Kind.TENSOR, Kind.LAYER)
    return {name.id for name in names if code.value(name).kind not in plain}


def _changed_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
            return {name}
    stores = [node for node in walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)]
    return {dotted(node.value if isinstance(node, ast.Subscript) else node) or "" for node in stores}


def source_of(code: Code, array: ast.expr) -> ast.expr | None:
    """The tensor, size or input array that an array is worked out from, through lists too."""
    given = input_arrays(code, code.function(array))
    feeders = [array, *feeding(code, [array])] if given else []
    if name := next((node for node in walk(*feeders) if isinstance(node, ast.Name) and node.id in given), None):
        return name
    appended = [each.value for each in feeding(code, [array]) if isinstance(each, (ast.Expr, ast.Assign))]
    return next(filter(None, (_source(code, each) for each in (array, *appended))), None)


def _source(code: Code, node: ast.expr) -> ast.expr | None:
    counted = [each.iter for each in walk(node) if isinstance(each, ast.comprehension)]
    return next(filter(None, (array_source(code, each) for each in (node, *counted))), None)


class Translation(Calls):
    """One function. With `constants`, the arrays in it that no input changes are translated too, where they can be."""

    def __init__(self, code: Code, precise: bool, constants: bool, caller: Translation | None = None) -> None:
        super().__init__(code, precise)
        self.constants, self.caller = constants, caller
        self.changes: dict[ast.AST, ast.AST] = {}
        self.twins: dict[Function, tuple[Function, bool]] = caller.twins if caller else {}
        """For each function of the project that is called: its torch version, and whether it is in this file."""
        self.home: Code = caller.home if caller else code
        self.doubts = caller.doubts if caller else []
        self._feeding: list[ast.stmt] = []
        self._translated: set[ast.expr] = set()
        """The assigned values that now give tensors."""
        self._varying: set[str] = set()
        """The parameters that follow the input."""
        self._returned: list[ArrayExpression] = []

    def run(self, function: Function, results: Iterable[ast.expr]) -> None:
        results = list(results)
        if self.caller is None and (given := input_arrays(self.code, function)):
            self.names = {name: ArrayExpression(built(name), OF_TENSOR) for name in given}
            results = [array for call in walk(function) if (array := entered(self.code, call))]
        self._feeding = [*feeding(self.code, results), *map(self.code.statement, results)]
        self._block(function.body)
        # These may read a name at any time, and would still expect an array.
        later = [each for each in walk(*function.body) if isinstance(each, (ast.Lambda, ast.FunctionDef))]
        shared = [
            name for each in walk(function) if isinstance(each, (ast.Global, ast.Nonlocal)) for name in each.names
        ]
        if escaping := {*names_in(*later), *shared} & {*self.names}:
            raise Untranslatable(min(escaping))

    def _block(self, block: list[ast.stmt]) -> None:
        for statement in block:
            if blocks(statement):
                self._compound(statement)
            elif statement in self._feeding or names_in(statement) & {*self.names}:
                self._simple(statement)

    def _compound(self, statement: ast.stmt) -> None:
        if not isinstance(statement, (ast.If, ast.For, ast.With)):
            if names_in(statement) & {*self.names} or {*walk(statement)} & {*self._feeding}:
                raise self.refuse(statement)
            return
        before = dict(self.names)
        if isinstance(statement, ast.For):
            if self._is_input_array(statement.iter) and {*walk(statement)} & {*self._feeding}:
                raise self.refuse(statement)
            for _ in range(2):  # the second turn sees what the first assigned
                items = self._changed(statement.iter, self._if_needed(statement.iter))
                self.bind(statement.target, self.item(items, statement.iter))
                self._block(statement.body)
                self._merge(statement, before)
            self._block(statement.orelse)
        elif isinstance(statement, ast.If):
            if self._changed(statement.test, self._if_needed(statement.test)).dtype:
                raise self.refuse(statement.test)
            self._block(statement.body)
            first, self.names = self.names, before
            self._block(statement.orelse)
            if leaves(statement.orelse):
                self.names = first
            elif not leaves(statement.body):
                self._merge(statement, first)
        else:
            if names_in(*(item.context_expr for item in statement.items)) & {*self.names}:
                raise self.refuse(statement)
            self._block(statement.body)

    def _is_input_array(self, node: ast.expr) -> bool:
        return self.code.value(node).kind is Kind.ARRAY and self._follows_input(node)

    def _if_needed(self, node: ast.expr) -> ArrayExpression:
        return self.term(node) if names_in(node) & {*self.names} else ArrayExpression(node)

    def _merge(self, statement: ast.stmt, other: dict[str, ArrayExpression]) -> None:
        for name in {*self.names, *other}:
            ours, theirs = self.names.get(name), other.get(name)
            if ours is None or theirs is None:
                place = next(iter(self.code.after(statement)), statement)
                if not all(self._holds_no_array(found.value) for found in self.code.definitions_at(name, place)):
                    raise Untranslatable(name)
                self.names[name] = cast(ArrayExpression, ours or theirs)
            elif ours.dtype != theirs.dtype:
                if is_whole(ours.dtype) or is_whole(theirs.dtype) or ours.depth != theirs.depth:
                    raise Untranslatable(name)
                self.names[name] = ours._replace(dtype=WIDE)

    def _holds_no_array(self, value: ast.expr | None) -> bool:
        return value is not None and (value in self._translated or isinstance(value, (ast.List, ast.Constant)))

    def _changed(self, old: ast.expr, term: ArrayExpression) -> ArrayExpression:
        self.changes.pop(old, None)
        if term.node is not old:
            self.changes[old] = term.node
        return term

    def _simple(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Subscript() as target], value) | ast.AugAssign(target, _, value):
                self._write(statement, target, value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                term = self._changed(value, self._assigned(value))
                if term.dtype:
                    self._translated.add(value)
                self.bind(target, term)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item])):
                if (
                    term := self._changed(item, self.array(item) if name in self.names else self._assigned(item))
                ).dtype:
                    dtype = promoted(str(each.dtype) for each in (term, self.names.get(name, term)))
                    self.names[name] = term._replace(dtype=dtype, depth=term.depth + 1)
            case ast.Return(ast.expr() as value) if self.caller:
                self._returned.append(self._changed(value, self.term(value)))
            case ast.Return(ast.expr() as value) | ast.Expr(value):
                if self._changed(value, self.term(value)).dtype:
                    raise self.refuse(statement)
            case _:
                raise self.refuse(statement)

    def _assigned(self, value: ast.expr) -> ArrayExpression:
        if (self.code.qualified(value) or "").removeprefix("numpy.") in TYPES and isinstance(value, ast.Attribute):
            return ArrayExpression(self.dtype(value).node, TYPE)
        if names_in(value) & {*self.names} or self._follows_input(value):
            return self.term(value)
        try:
            return self.term(value) if self.constants else ArrayExpression(value)
        except Untranslatable:
            return ArrayExpression(value)

    def _follows_input(self, node: ast.expr) -> bool:
        return _source(self.code, node) is not None or bool(self.caller and names_in(node) & self._varying)

    def _write(self, statement: ast.stmt, target: ast.expr, value: ast.expr) -> None:
        written = self.term(target)
        if not written.dtype:
            if self._if_needed(value).dtype or (
                self.is_foreign(getattr(target, "value", target)) and self._follows_input(value)
            ):
                raise self.refuse(statement)
            self._changed(value, self._if_needed(value))
            return
        if written.depth or written.dtype == SIZES or (written.shared and not isinstance(target, ast.Name)):
            raise self.refuse(statement)
        self.doubts.append(f"torch takes the write to `{self.code.text(target)[:40]}` as NumPy does")
        self._changed(target, written)
        new = self._changed(value, self.array(value) if self.is_foreign(value) else self.term(value))
        if written.shared and isinstance(statement, ast.AugAssign) and isinstance(target, ast.Name):
            result = ast.BinOp(built(target.id), statement.op, new.node)
            self.changes[statement] = ast.Assign([target], result, lineno=0)
            self.bind(target, written._replace(shared=False))

    def other_call(self, call: ast.Call) -> ArrayExpression:
        if array := entered(self.code, call):
            return ArrayExpression(self._entry(call, array))
        callees = self.code.callees(call)
        may_give_arrays = len(callees) == 1 and self.code.value(call).kind in (Kind.ARRAY, Kind.UNKNOWN, Kind.SEQUENCE)
        if may_give_arrays and (names_in(call) & {*self.names} or self._follows_input(call)):
            return self._twin_call(call, *callees[0])
        if takes_arrays(self.code) and (callees or self.code.value(call.func).kind is Kind.LAYER):
            # What it calls is written for arrays too, and gets a fix of its own.
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            return ArrayExpression(self.rebuilt(call, arguments, [self._if_touched(each) for each in arguments]))
        return self.plain(call)

    def _if_touched(self, node: ast.expr) -> ArrayExpression:
        return self.term(node) if self.is_touched(node) else ArrayExpression(node)

    def _entry(self, call: ast.Call, array: ast.expr) -> ast.expr:
        code, name = self.code, called_name(self.code, call)
        if not self.term(array).dtype and not self._follows_input(array):
            return call
        if not self.term(array).dtype:
            raise self.refuse(array)
        term = self.array(array)
        if term.depth or len(call.args) > 1 or any(keyword.arg not in ("dtype", "device") for keyword in call.keywords):
            raise self.refuse(call)
        options = {str(keyword.arg): keyword.value for keyword in call.keywords}
        copies = name == "tensor" and term.dtype == OF_TENSOR
        text = "{array}" + ENTRIES[name] + (".clone()" if copies else ".contiguous()" if term.shared else "")
        is_cast = ENTRIES[name] or "dtype" in options or last_name(code.parent(call) or call) in _CASTS
        if name == "new_tensor" and isinstance(call.func, ast.Attribute):
            text, options["like"] = text + ".to({like})", call.func.value
        elif term.dtype == WIDE and not is_cast and last_name(getattr(array, "func", array)) != "astype":
            seen = code.seen(call)
            if seen is None or len(seen.dtypes) != 1:
                raise self.refuse(call)
            text += f".to({{torch}}.{min(seen.dtypes)})"
            self.doubts.append(f"the array is always of {min(seen.dtypes)}")
        elif term.dtype == "float64" and not is_cast and not self.precise:
            text += ".double()"
        if call.keywords:
            text += ".to(" + ", ".join(f"{keyword.arg}={{{keyword.arg}}}" for keyword in call.keywords) + ")"
        return built(text, array=term.node, **options)

    def _twin_call(self, call: ast.Call, other: Code, function: Function) -> ArrayExpression:
        """The original stays for whoever else wants an array from it."""
        names = [name for name in parameters(function.args) if name not in ("self", "cls")]
        given, is_method = bind(call, names), other.owner(function) is not None
        callers = [self]
        while callers[-1].caller:
            callers.append(callers[-1].caller)
        decorators = [last_name(each) for each in function.decorator_list]
        if given is None or len(callers) > _MOST_NESTED_CALLS or decorators not in ([], ["staticmethod"]):
            raise self.refuse(call.func)
        if other.function(function) or (is_method and other is not self.home):
            raise self.refuse(call.func)
        callee = Translation(other, self.precise, self.constants, self)
        terms = {name: self.array(node) if self.is_foreign(node) else self.term(node) for name, node in given.items()}
        callee.names = {name: term for name, term in terms.items() if term.dtype}
        callee._varying = {name for name, node in given.items() if name in callee.names or self._follows_input(node)}
        returns = [each.value for each in statements(function.body) if isinstance(each, ast.Return) and each.value]
        callee.run(function, returns)
        if not any(term.dtype for term in callee._returned) and not any(term.dtype for term in terms.values()):
            return self.plain(call)
        if len({term[1:3] for term in callee._returned}) != 1:
            raise self.refuse(call.func)
        if is_method:
            self.doubts.append(f"no subclass elsewhere overrides `{function.name}`")
        twin = twin_of(other, function, callee.changes, self.home)
        if ast.dump(self.twins.setdefault(function, (twin, other is self.home))[0]) != ast.dump(twin):
            raise self.refuse(call)
        func = built("{owner}." + twin.name, owner=getattr(call.func, "value", call)) if is_method else built(twin.name)
        new = self.rebuilt(call, [call.func, *given.values()], [ArrayExpression(func), *terms.values()])
        return callee._returned[0]._replace(node=new)
