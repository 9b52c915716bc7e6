"""Reads the first line of a `for` loop as a count, and the statements that give each turn its items.

for k, (row, part) in enumerate(zip(x, y.split(4))):    ->    for k in range(0, x.shape[0]):
                                                                  row = x[k]
                                                                  part = y.narrow(0, k * 4, ...)
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from exportable.syntax.nodes import bind, called, dotted, index_parts, integer, is_full_slice, walk
from exportable_rules.graph._loops import split_behind
from exportable_rules.graph.lowering.draft import (
    Draft,
    copied,
    expression_of,
    original,
    rewritten,
    standing_for,
    statements_of,
)
from exportable_rules.graph.lowering.variables import written


class _Items(NamedTuple):
    length: ast.expr
    item: Callable[[ast.expr], ast.expr]
    """The item at a position."""


def with_splits_in_place(draft: Draft, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Moves `parts = x.split(4)` into the root's `for part in parts`, where `Header` can read it."""
    root = draft.root
    headers = [root] if isinstance(root, ast.For) else getattr(root, "generators", [])
    names = [name for header in headers for name in walk(header.iter) if isinstance(name, ast.Name)]
    splits: dict[ast.AST | None, ast.expr] = {name: call for name in names if (call := split_behind(draft.code, name))}
    moved = [draft.code.statement(call) for call in splits.values()]

    def change(node: ast.AST) -> ast.AST | list[ast.stmt]:
        if original(node) in moved:
            return []
        return copied(splits[original(node)]) if original(node) in splits else node

    return rewritten(statements, change)


class Header:
    """Raises `Obstacle` for what is neither numbers nor tensors, such as a list of layers."""

    def __init__(self, draft: Draft, loop: ast.For) -> None:
        self._draft = draft
        self.before: list[ast.stmt] = []
        """They run once, before the loop."""
        self.first: list[ast.stmt] = []
        self.last: list[ast.stmt] = []
        """They write back the rows that the body has changed."""
        self._written = {dotted(target) for target in written(loop.body)}
        self.start = expression_of("0")
        match loop.target, loop.iter:
            case ast.Name(name), ast.Call(ast.Name("range"), [stop]):
                self.counter, self.stop = name, stop
            case ast.Name(name), ast.Call(ast.Name("range"), [first, stop]) if (integer(first) or 0) > 0:
                self.counter, self.start, self.stop = name, first, stop
            case ast.Tuple([ast.Name(name), target]), ast.Call(ast.Name("enumerate"), [iterated], []):
                self._read(name, target, iterated)
            case _:
                self._read(draft.fresh("turn"), loop.target, loop.iter)

    def _read(self, counter: str, target: ast.expr, iterated: ast.expr) -> None:
        items = self._items(iterated)
        self.counter, self.stop = counter, items.length
        self._assign(target, items.item(expression_of(counter)))

    def _assign(self, target: ast.expr, item: ast.expr) -> None:
        if isinstance(target, ast.Name) and self._is_whole_row(item):
            self._draft.rows.add(target.id)
        if isinstance(target, ast.Tuple) and isinstance(item, ast.Tuple) and len(target.elts) == len(item.elts):
            for inner, part in zip(target.elts, item.elts, strict=True):
                self._assign(inner, part)
        elif isinstance(item, ast.Subscript) and isinstance(target, ast.Name) and target.id in self._written:
            self.first += statements_of("{row} = {item}.clone()", row=target.id, item=item)
            place = ast.Subscript(item.value, item.slice, ast.Store())
            self.last += statements_of("{place} = {row}", place=place, row=target.id)
        else:
            self.first.append(ast.Assign([target], item))

    def _is_whole_row(self, item: ast.expr) -> bool:
        """Whether an item has the same shape in every turn, and the exporter knows that shape."""
        if not isinstance(item, ast.Subscript) or self._draft.reads_unknown(item.value):
            return False
        return all(is_full_slice(part) or not isinstance(part, ast.Slice) for part in index_parts(item))

    def _items(self, iterated: ast.expr) -> _Items:
        match iterated:
            case ast.Call(ast.Name("range"), bounds):
                return self._range(iterated, bounds)
            case ast.Call(ast.Name("list" | "tuple" | "tqdm"), [inner]):
                return self._items(inner)
            case ast.Call(ast.Name("reversed"), [inner]):
                return self._reversed(inner)
            case ast.Subscript(inner, ast.Slice(None, None, step)) if integer(step) == -1:
                return self._reversed(inner)
            case ast.Call(ast.Name("zip"), parts) if parts:
                each = [self._items(part) for part in parts]
                return _Items(each[0].length, lambda at: ast.Tuple([one.item(at) for one in each], ast.Load()))
            case ast.Call(ast.Name("enumerate")) if given := bind(iterated, ("iterable", "start")):
                items, text = self._items(given["iterable"]), "{at} + {first}" if "start" in given else "{at}"
                first = given.get("start", "")
                return _Items(
                    items.length, lambda at: expression_of(f"({text}, {{x}})", at=at, first=first, x=items.item(at))
                )
            case ast.Call(ast.Attribute(tensor, "tolist")):
                rows = self._rows(tensor, 0)
                is_int = self._draft.dtypes(tensor) <= {"int64", "int32"} and self._draft.rank(tensor) == 1
                if self._draft.is_torchscript or not is_int:
                    return rows
                return _Items(rows.length, lambda at: expression_of("{x}.item()", x=rows.item(at)))
            case ast.Call(ast.Attribute(owner, "unbind" | "split")):
                return self._parts(iterated, [owner] if self._draft.is_tensor(owner) else [])
        return self._rows(iterated, 0)

    def _reversed(self, iterated: ast.expr) -> _Items:
        items = self._items(iterated)
        return _Items(items.length, lambda at: items.item(expression_of("{n} - 1 - {at}", n=items.length, at=at)))

    def _range(self, call: ast.expr, bounds: list[ast.expr]) -> _Items:
        if not 1 <= len(bounds) <= 3 or any(isinstance(bound, ast.Starred) for bound in bounds):
            raise self._draft.obstacle(call)
        if len(bounds) == 1:
            return _Items(bounds[0], lambda at: at)
        first, stop, step = [*bounds, expression_of("1")][:3]
        is_from_zero, is_unit = integer(first) == 0, integer(step) in (1, -1)
        if isinstance(step, ast.UnaryOp):
            step, span, text = step.operand, expression_of("{a} - {b}", a=first, b=stop), "{first} - {moved}"
        elif is_from_zero:
            span, text = stop, "{moved}"
        else:
            span, text = expression_of("{b} - {a}", a=first, b=stop), "{first} + {moved}"
        if is_unit:
            return _Items(span, lambda at: expression_of(text, first=first, moved=at))
        return _Items(
            _pieces(span, step), lambda at: expression_of(text, first=first, moved=ast.BinOp(at, ast.Mult(), step))
        )

    def _parts(self, call: ast.Call, receiver: list[ast.expr]) -> _Items:
        """Of `unbind` and `split`."""
        names = ("input", "dim") if called(call) == "unbind" else ("input", "size", "dim")
        given = bind(call, names, receiver) or {}
        axis = integer(given["dim"]) if "dim" in given else 0
        if axis is None or set(given) | {"dim"} != set(names):
            raise self._draft.obstacle(call)
        if called(call) == "unbind":
            return self._rows(given["input"], axis)
        size, whole = given["size"], self._rows(given["input"], axis)
        if self._draft.types(size) != {"int"}:
            raise self._draft.obstacle(call)

        def part(at: ast.expr) -> ast.expr:
            bounds = (expression_of(text, at=at, size=size) for text in ("{at} * {size}", "({at} + 1) * {size}"))
            return whole.item(ast.Slice(*bounds))

        return _Items(_pieces(whole.length, size), part)

    def _rows(self, tensor: ast.expr, axis: int) -> _Items:
        draft = self._draft
        if not draft.is_tensor(tensor):
            raise draft.obstacle(tensor)
        if not isinstance(tensor, ast.Name):
            name = draft.fresh("rows")
            self.before += statements_of("{name} = {x}", name=name, x=tensor)
            tensor = standing_for(expression_of(name), tensor, gives_tensor=True)
        elif [each.kind for each in draft.code.bindings(draft.function, tensor.id)] == ["parameter"]:
            draft.taken_for_tensors.append(tensor.id)
        index = ":, " * axis + "{at}" if axis >= 0 else "..., {at}" + ", :" * (-axis - 1)
        count = expression_of("{x}.shape[{axis}]", x=tensor, axis=axis)
        return _Items(count, lambda at: expression_of(f"{{x}}[{index}]", x=tensor, at=at))


def _pieces(length: ast.expr, size: ast.expr) -> ast.expr:
    """The number of pieces of this size that cover a length."""
    if (known := integer(size)) is not None:
        return expression_of("({length} + {less}) // {size}", length=length, less=known - 1, size=size)
    return expression_of("({length} + {size} - 1) // {size}", length=length, size=size)
