"""Turns a list that grows into a tensor that grows, since a graph can hand only tensors from turn to turn.

    ys = []                 ->    ys = None
    ys.append(y)            ->    ys = _extended(ys, y[None])
    torch.stack(ys, 1)      ->    ys.movedim(0, 1)

The items lie along a new first axis. Where the list is only ever given to `torch.cat`, they are joined along that
axis at once, and so may differ in length.
"""

from __future__ import annotations

import ast

from exportable.authoring import Code, Kind
from exportable.syntax.nodes import bind, called, integer, walk
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph.lowering.draft import (
    Draft,
    expression_of,
    mark,
    rewritten,
    standing_for,
    statements_of,
)
from exportable_rules.graph.lowering.numbers import as_tensor

_CATS = ("cat", "concat", "concatenate")
_REDUCTIONS = {"sum": "sum(0)", "max": "max()", "min": "min()", "any": "bool().any()", "all": "bool().all()"}
_TYPED = {"Tensor": "float", "FloatTensor": "float", "LongTensor": "long", "IntTensor": "int", "BoolTensor": "bool"}


def is_empty_list(node: ast.expr) -> bool:
    return (isinstance(node, ast.List) and not node.elts) or (called(node) == "list" and not getattr(node, "args", 1))


def grown_lists(code: Code, statement: ast.stmt) -> list[ast.Name]:
    """The places where a statement adds to a list in a local variable."""
    found = []
    for node in walk(statement):
        match node:
            case ast.Call(ast.Attribute(ast.Name() as name, "append" | "extend" | "insert")):
                found.append(name)
            case ast.AugAssign(ast.Name() as name, ast.Add(), more) if code.value(more).kind is Kind.SEQUENCE:
                found.append(name)
    return found


def as_tensors(draft: Draft, statements: list[ast.stmt], lists: dict[str, bool]) -> list[ast.stmt]:
    """`lists` says of each whether it is empty where the statements start."""
    draft.lists |= set(lists)
    draft.unknown |= draft.lists
    for name in sorted(draft.lists):
        statements = rewritten(statements, _List(draft, name, statements).change)
    empty = [name for name, is_empty in lists.items() if is_empty]
    return [*statements_of(" = ".join([*empty, "None"])), *statements] if empty else statements


class _List:
    def __init__(self, draft: Draft, name: str, statements: list[ast.stmt]) -> None:
        self._draft, self._name = draft, name
        self._axis = self._common_axis(statements)
        """The axis along which its items are joined. None where they are stacked."""

    def _is_it(self, node: ast.AST | None) -> bool:
        """Whether a node is the list, in either order."""
        if getattr(node, "is_joined", False):
            return False
        return getattr(node, "stands_for_list", None) == self._name or getattr(node, "id", None) == self._name

    def _common_axis(self, statements: list[ast.stmt]) -> ast.expr | None:
        nodes = walk(*statements)
        reads = [node for node in nodes if self._is_it(node) and isinstance(getattr(node, "ctx", None), ast.Load)]
        methods = [node for node in nodes if isinstance(node, ast.Attribute) and self._is_it(node.value)]
        appends = [method for method in methods if method.attr == "append"]
        axes = [self._join_axis(node) for node in nodes if isinstance(node, ast.Call) and called(node) in _CATS]
        joins = [axis for axis in axes if axis is not None]
        if joins and len(joins) + len(appends) == len(reads) and len(set(map(ast.unparse, joins))) == 1:
            return joins[0]
        return None

    def _join_axis(self, call: ast.Call) -> ast.expr | None:
        """The axis of a `cat` or `stack` of this list."""
        given = bind(call, ("tensors", "dim")) or {}
        if not self._is_it(given.get("tensors")):
            return None
        return given.get("dim") or given.get("axis") or expression_of("0")

    def change(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                values[:] = [self._made(v) if self._is_it(t) else v for t, v in zip(targets, values, strict=True)]
            # `ys = torch.cat(ys)` gives the name to a tensor, which needs no change.
            case ast.Assign([target], value) if self._is_it(target) and not self._draft.is_tensor(value):
                node.value = self._made(value)
            case ast.AugAssign(target, ast.Add(), more) if self._is_it(target):
                return self._extended(self._made(more))
            case ast.Expr(ast.Call(ast.Attribute(owner, method), arguments)) if self._is_it(owner):
                return self._mutation(node, method, arguments)
            case ast.Subscript(items, ast.Slice(None, None, step)) if self._is_it(items) and integer(step) == -1:
                return self._still_the_list(expression_of("{x}.flip(0)", x=items), node)
            case ast.Subscript(items, index) if self._is_it(items):
                mark(node, gives_tensor=True)
                return self._still_the_list(node, node) if isinstance(index, ast.Slice) else node
            case ast.Call(ast.Attribute(owner, "pop" | "remove" | "index" | "count")) if self._is_it(owner):
                raise self._draft.obstacle(node)
            case ast.BinOp(left, ast.Add() | ast.Mult(), right) if self._is_it(left) or self._is_it(right):
                raise self._draft.obstacle(node)
            case ast.Call():
                return self._call(node)
        return node

    def _still_the_list(self, new: ast.expr, old: ast.expr) -> ast.expr:
        mark(new, stands_for_list=self._name)
        return standing_for(new, old, gives_tensor=True)

    def _made(self, value: ast.expr) -> ast.expr:
        """A list that is written out, or taken from a tensor, as a tensor."""
        match value:
            case _ if is_empty_list(value):
                return expression_of("None")
            case _ if self._is_it(value):
                return value
            case ast.List([item]) if not isinstance(item, ast.Starred):
                return self._one(item)
            case ast.List(items) if not any(isinstance(item, ast.Starred) for item in items):
                return expression_of("{torch}.cat([{x}], {axis})", x=[*map(self._one, items)], axis=self._axis or 0)
            case ast.Call(ast.Attribute(tensor, "tolist")) if self._axis is None:
                return tensor
            case ast.BinOp(ast.List([item]), ast.Mult(), count) if self._axis is None:
                return expression_of("{x}[{torch}.zeros({n}, dtype={torch}.long)]", x=self._one(item), n=count)
        raise self._draft.obstacle(value)

    def _one(self, item: ast.expr) -> ast.expr:
        if self._draft.types(item) - {"tensor", "int", "float", "bool"}:
            raise Obstacle(f"the items of `{self._name}` are neither tensors nor numbers")
        return item if self._axis else expression_of("{x}[None]", x=as_tensor(self._draft, item))

    def _extended(self, more: ast.expr) -> list[ast.stmt]:
        axis = [self._axis] if self._axis and integer(self._axis) != 0 else []
        return statements_of("{x} = {extended}({arguments})", x=self._name, arguments=[self._name, more, *axis])

    def _mutation(self, node: ast.AST, method: str, arguments: list[ast.expr]) -> list[ast.stmt]:
        match method, arguments:
            case "append", [item]:
                return self._extended(self._one(item))
            case "extend", [more]:
                return self._extended(self._made(more))
            case "insert", [ast.Constant(0), item]:
                text = "{x} = {extended}({x} if {x} is None else {x}.flip(0), {item}).flip(0)"
                return statements_of(text, x=self._name, item=self._one(item))
            case "reverse", []:
                return statements_of("{x} = {x}.flip(0)", x=self._name)
        raise self._draft.obstacle(node)

    def _call(self, call: ast.Call) -> ast.expr:
        name, is_builtin = called(call), isinstance(call.func, ast.Name)
        if name in ("stack", *_CATS) and (axis := self._join_axis(call)):
            items = (bind(call, ("tensors", "dim")) or {})["tensors"]
            return _joined_up(self._joined(call, items, axis), call)
        if len(call.args) != 1 or not self._is_it(items := call.args[0]):
            return call
        if is_builtin and name in ("list", "tuple"):
            return items
        if is_builtin and name == "reversed":
            return self._still_the_list(expression_of("{x}.flip(0)", x=items), call)
        if is_builtin and name == "len":
            return standing_for(expression_of("0 if {x} is None else {x}.shape[0]", x=items), call)
        if is_builtin and name in _REDUCTIONS and not call.keywords:
            new = expression_of("{x}." + _REDUCTIONS[name], x=items)
        elif name in _TYPED:
            new = expression_of("{x}." + _TYPED[name] + "()", x=items)
        elif name in ("tensor", "as_tensor"):
            new = ast.Call(expression_of("{x}.to", x=items), [], call.keywords) if call.keywords else items
        elif name == "new_tensor" and isinstance(call.func, ast.Attribute):
            new = expression_of("{x}.to({like})", x=items, like=call.func.value)
        else:
            return call
        return _joined_up(new, call)

    def _joined(self, call: ast.Call, items: ast.expr, axis: ast.expr) -> ast.expr:
        if self._axis:
            return expression_of(self._name)
        rank, place = self._draft.rank(call), integer(axis)
        if place is None or (place < 0 and rank is None):
            raise self._draft.obstacle(call)
        if place < 0 and rank is not None:  # The TorchScript exporter mistranslates a negative axis here.
            place += rank
        moved = expression_of("{x}.movedim(0, {axis})", x=items, axis=place) if place else items
        if called(call) == "stack":
            return moved
        return expression_of("{x}.flatten({a}, {b})", x=moved, a=place, b=place + 1)


def _joined_up(tensor: ast.expr, call: ast.Call) -> ast.expr:
    """What a call makes of a list is a tensor in the original too, though it may now be spelled as the list's name."""
    mark(tensor, is_joined=True)
    return standing_for(tensor, call, gives_tensor=True)
