"""Translates the names, operators and indexing of a NumPy expression into torch."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import cast

from exportable.authoring import Code, Kind
from exportable.facts.dependence import array_source
from exportable.syntax.nodes import index_parts, integer, names_in, walk
from exportable_rules.graph._array_terms import (
    OF_TENSOR,
    SIZES,
    TYPE,
    WIDE,
    ArrayExpression,
    Untranslatable,
    built,
    entered,
    is_whole,
    promoted,
    with_children,
)
from exportable_rules.graph._numpy_names import TYPES


class Expressions:
    """Translates NumPy expressions. Floats are float32, or with `precise` float64 where NumPy's are."""

    def __init__(self, code: Code, precise: bool) -> None:
        self.code, self.precise = code, precise
        self.names: dict[str, ArrayExpression] = {}
        """The local names that no longer hold what they did."""
        self.doubts: list[str] = []
        """Why the numbers may differ."""

    def refuse(self, node: ast.AST) -> Untranslatable:
        return Untranslatable(self.code.text(node).partition("\n")[0][:60])

    def rounds(self) -> None:
        self.doubts.append("torch rounds closely enough as NumPy does")

    def call(self, call: ast.Call) -> ArrayExpression:
        return self.plain(call)

    def term(self, node: ast.expr) -> ArrayExpression:
        qualified = self.code.qualified(node) or ""
        match node:
            case ast.Name(name) if name in self.names:
                return self.names[name]._replace(node=node)
            case ast.Name() | ast.Attribute() if qualified == "numpy.newaxis":
                return ArrayExpression(node)
            case ast.Call():
                return self.call(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Attribute(owner, name) if (term := self.term(owner)).dtype:
                if name not in ("shape", "ndim", "T") or term.depth or term.dtype == SIZES:
                    raise self.refuse(node)
                new = built("{a}." + name, a=term.node)
                return term._replace(node=new) if name == "T" else ArrayExpression(new)
            case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
                return self._arithmetic(node, [left, right])
            case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
                return self._arithmetic(node, [operand])
            case ast.List(items) | ast.Tuple(items) if any(self.term(item).dtype for item in items):
                terms = [self.array(item) for item in items]
                new = self.rebuilt(node, items, terms)
                depth = max(term.depth for term in terms) + 1
                return ArrayExpression(new, promoted(str(t.dtype) for t in terms), depth, any(t.shared for t in terms))
            case ast.Starred(items) if (term := self.term(items)).depth:
                return ArrayExpression(self.rebuilt(node, [items], [term]), term.dtype, term.depth - 1, term.shared)
            case ast.ListComp(element, [ast.comprehension(target, iterated, [])]):
                return self._comprehension(node, element, target, iterated)
        return self.plain(node)

    def plain(self, node: ast.expr) -> ArrayExpression:
        """What is no array, though its parts may read the shape of one."""
        parts = [child.value if isinstance(child, ast.keyword) else child for child in ast.iter_child_nodes(node)]
        if any(isinstance(part, (ast.comprehension, ast.arguments)) for part in parts) and names_in(node) & {
            *self.names
        }:
            raise self.refuse(node)
        operands = [part for part in parts if isinstance(part, ast.expr)]
        terms = [self.term(operand) if self.is_touched(operand) else ArrayExpression(operand) for operand in operands]
        if any(term.dtype for term in terms):
            raise self.refuse(node)
        return ArrayExpression(self.rebuilt(node, operands, terms))

    def is_touched(self, node: ast.AST) -> bool:
        """Whether it reads a translated name, or makes a tensor of an array."""
        return bool(names_in(node) & {*self.names}) or any(entered(self.code, each) for each in walk(node))

    def rebuilt(self, node: ast.expr, operands: Sequence[ast.expr], terms: Sequence[ArrayExpression]) -> ast.expr:
        return cast(ast.expr, with_children(node, {old: new.node for old, new in zip(operands, terms, strict=True)}))

    def is_foreign(self, node: ast.expr) -> bool:
        """Whether it is an array that stays one."""
        return self.code.value(node).kind is Kind.ARRAY and not self.term(node).dtype

    def array(self, node: ast.expr) -> ArrayExpression:
        """As a tensor, whatever it was."""
        term = self.term(node)
        if term.dtype == SIZES and is_whole(term.item_dtype):
            return ArrayExpression(built("{torch}.tensor({a})", a=term.node), "int64")
        if term.dtype == SIZES:
            tensor = built("{torch}.tensor({a}, dtype={type})", a=term.node, type=self.spelled("float64"))
            return ArrayExpression(tensor, term.item_dtype)
        if term.dtype:
            return term
        if isinstance(node, ast.Call) and self.code.qualified(node.func) == "builtins.range":
            return ArrayExpression(built("{torch}.arange({bounds})", bounds=node.args), "int64")
        if self.code.value(node).is_tensor:
            return ArrayExpression(term.node, OF_TENSOR)
        if isinstance(node, ast.ListComp) and any(array_source(self.code, each.iter) for each in node.generators):
            raise self.refuse(node)
        self.doubts.append(f"`{self.code.text(node)[:40]}` is the same for every input")
        return ArrayExpression(
            built("{torch}.tensor({a}, dtype={type})", a=term.node, type=self.spelled("float64")), WIDE
        )

    def spelled(self, dtype: str) -> ast.expr:
        return built("{torch}." + (dtype if self.precise else dtype.replace("float64", "float32")))

    def dtype(self, node: ast.expr) -> ArrayExpression:
        """A type in torch's spelling, with its name in NumPy."""
        if isinstance(node, ast.Name) and node.id in self.names and self.names[node.id].dtype == TYPE:
            return ArrayExpression(node, WIDE)
        written = node.value if isinstance(node, ast.Constant) else (self.code.qualified(node) or "").rpartition(".")[2]
        if written not in TYPES:
            raise self.refuse(node)
        return ArrayExpression(self.spelled(TYPES[str(written)]), TYPES[str(written)])

    def number_type(self, node: ast.expr) -> str:
        value = self.code.value(node)
        kind = value.item().kind if value.kind in (Kind.SEQUENCE, Kind.SHAPE) else value.kind
        if kind in (Kind.INT, Kind.BOOL):
            if not value.proven:
                self.doubts.append(f"`{self.code.text(node)[:40]}` is an integer")
            return "int64"
        if not (value.is_number and value.proven):
            self.doubts.append(f"`{self.code.text(node)[:40]}` is a number")
        return "float64" if kind is Kind.FLOAT else WIDE

    def together(self, operands: Sequence[ast.expr], is_real: bool = False) -> tuple[list[ArrayExpression], str]:
        """The operands of elementwise work, widened where torch would promote to less than NumPy, and its type."""
        terms = [self.array(each) if self.is_array(each) else self.term(each) for each in operands]
        numbers = {self.number_type(each) for each, term in zip(operands, terms, strict=True) if not term.dtype}
        dtype = promoted(term.dtype for term in terms if term.dtype)
        if is_whole(dtype):
            dtype = "float64" if is_real or "float64" in numbers else WIDE if WIDE in numbers else dtype
        arrays = [at for at, term in enumerate(terms) if term.dtype]
        if (
            self.precise
            and dtype in ("float64", WIDE)
            and not any(terms[at].dtype in ("float64", WIDE) for at in arrays)
        ):
            if arrays:
                terms[arrays[0]] = terms[arrays[0]]._replace(node=_widened(terms[arrays[0]]))
            else:  # np.where(mask, 1.0, 0.0)
                terms[0] = ArrayExpression(built("{torch}.scalar_tensor({a}, dtype={torch}.float64)", a=terms[0].node))
        return terms, dtype

    def is_array(self, node: ast.expr) -> bool:
        value = self.code.value(node)
        return bool(self.term(node).dtype) or value.kind in (Kind.ARRAY, Kind.TENSOR, Kind.SEQUENCE, Kind.SHAPE)

    def _arithmetic(self, node: ast.expr, operands: list[ast.expr]) -> ArrayExpression:
        terms = [self.term(operand) for operand in operands]
        if not any(term.dtype for term in terms):
            return ArrayExpression(self.rebuilt(node, operands, terms))
        if any(term.depth or term.dtype == TYPE for term in terms):
            raise self.refuse(node)
        if [
            self.is_array(each) and term.dtype
            for each, term in zip(operands, terms, strict=True)
            if self.is_array(each)
        ] == [SIZES]:
            return self._on_sizes(node, operands, terms)
        operator = getattr(node, "op", None)
        terms, dtype = self.together(operands, isinstance(operator, ast.Div))
        if isinstance(operator, (ast.Pow, ast.MatMult, ast.FloorDiv, ast.Mod)) and not is_whole(dtype):
            self.rounds()
        is_of_a_number = not terms[0].dtype and self.code.value(operands[0]).kind is Kind.INT
        if isinstance(operator, ast.FloorDiv) and is_of_a_number:  # dynamo cannot translate `n // tensor`
            terms[0] = ArrayExpression(built("{torch}.scalar_tensor({a}, dtype={torch}.long)", a=terms[0].node))
        return ArrayExpression(self.rebuilt(node, operands, terms), "bool" if isinstance(node, ast.Compare) else dtype)

    def _on_sizes(self, node: ast.expr, operands: list[ast.expr], terms: list[ArrayExpression]) -> ArrayExpression:
        sizes = next(term.node for term in terms if term.dtype)
        if not isinstance(sizes, ast.ListComp):
            taken = names_in(self.code.function(node) or node)
            name = next(each for each in ("size", "side", "extent", f"size_{len(taken)}") if each not in taken)
            sizes = cast(ast.ListComp, built(f"[{name} for {name} in {{sizes}}]", sizes=sizes))
        element = self.rebuilt(node, operands, [ArrayExpression(sizes.elt) if term.dtype else term for term in terms])
        types = [term.item_dtype for term in terms if term.dtype]
        if isinstance(getattr(node, "op", None), ast.Div) or any(
            self.code.value(each).kind is Kind.FLOAT for each in operands
        ):
            types.append("float64")
        return ArrayExpression(ast.ListComp(element, sizes.generators), SIZES, item_dtype=promoted(types))

    def _comprehension(
        self, node: ast.expr, element: ast.expr, target: ast.expr, iterated: ast.expr
    ) -> ArrayExpression:
        outside, items = dict(self.names), self.term(iterated)
        try:
            self.bind(target, self.item(items, iterated))
            term = self.term(element)
        finally:
            self.names = outside
        return ArrayExpression(
            self.rebuilt(node, [element, iterated], [term, items]), term.dtype, term.depth + bool(term.dtype)
        )

    def item(self, items: ArrayExpression, source: ast.AST) -> ArrayExpression:
        """What a loop over it gives. One over an array would be unrolled."""
        if items.dtype and not items.depth and items.dtype != SIZES:
            raise self.refuse(source)
        return items._replace(depth=items.depth - 1) if items.depth else ArrayExpression(items.node)

    def bind(self, target: ast.expr, term: ArrayExpression) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            is_numbers = term.dtype == SIZES and not term.depth
            for part in target.elts:
                self.bind(
                    part, ArrayExpression(term.node) if is_numbers else term._replace(depth=max(term.depth - 1, 0))
                )
        elif term.dtype and isinstance(target, ast.Name):
            self.names[target.id] = term
        elif term.dtype:
            raise self.refuse(target)
        elif isinstance(target, ast.Name):
            self.names.pop(target.id, None)

    def _subscript(self, node: ast.Subscript) -> ArrayExpression:
        if self.code.qualified(node.value) == "numpy.mgrid":
            return self._grid(node)
        term, parts = self.term(node.value), index_parts(node)
        if term.depth or term.dtype == SIZES:
            new = self.rebuilt(node, [node.value, node.slice], [term, self.plain(node.slice)])
            return (
                term._replace(node=new)
                if isinstance(node.slice, ast.Slice)
                else self.item(term, node)._replace(node=new)
            )
        indices = [self.term(part) for part in parts]
        if not term.dtype and not any(index.dtype for index in indices):
            return ArrayExpression(self.rebuilt(node, [node.value, *parts], [term, *indices]))
        if any(isinstance(part, ast.Slice) and part.step and (integer(part.step) or 0) <= 0 for part in parts):
            raise self.refuse(node)
        if self.code.value(node.value).is_tensor:
            return ArrayExpression(self.rebuilt(node, parts, indices))
        term = self.array(node.value)
        return term._replace(node=self.rebuilt(node, [node.value, *parts], [term, *indices]))

    def _grid(self, node: ast.Subscript) -> ArrayExpression:
        ranges = []
        for part in index_parts(node):
            if not isinstance(part, ast.Slice) or part.upper is None:
                raise self.refuse(node)
            bounds = [each for each in (part.lower, part.upper, part.step) if each]
            if any(self.number_type(each) != "int64" for each in bounds):
                raise self.refuse(node)
            first = [ast.Constant(0)] if part.step and not part.lower else []
            ranges.append(
                built("{torch}.arange({bounds})", bounds=[*first, *(self.term(each).node for each in bounds)])
            )
        if len(ranges) == 1:
            return ArrayExpression(ranges[0], "int64")
        grid = built('{torch}.meshgrid({ranges}, indexing="ij")', ranges=ranges)
        if isinstance(getattr(self.code.parent(node), "targets", [None])[0], ast.Tuple):
            return ArrayExpression(grid, "int64", 1, shared=True)
        return ArrayExpression(built("{torch}.stack({grid})", grid=grid), "int64")


def _widened(term: ArrayExpression) -> ast.expr:
    match term.node:
        case ast.Call(ast.Attribute(ast.Name("__torch__"), "arange"), bounds, []):
            return built("{torch}.arange({bounds}, dtype={torch}.float64)", bounds=bounds)
    return built("{a}.double()", a=term.node)
