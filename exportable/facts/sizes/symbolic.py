"""Symbolic execution: the value of each name as a polynomial in sizes."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import eq, not_, truediv

from exportable.facts.effects import mutates
from exportable.facts.sizes.constraints import FALSE, TRUE, bounds, dimension, items, shape
from exportable.facts.sizes.signs import plainly_not_negative
from exportable.facts.sizes.terms import (
    ONE,
    ZERO,
    Term,
    constant,
    is_stride,
    largest,
    quotient,
    remainder,
    smallest,
    symbol,
)
from exportable.facts.values import ARITHMETIC
from exportable.syntax.nodes import EXITS, FUNCTIONS, blocks, contains, dotted, integer, last_name, walk

NOTHING = symbol("literal", label="None")
_MAY_BE_FRACTIONS = (truediv, "literal", "operation")


class Reader:
    def __init__(self) -> None:
        self.names: dict[str, Term] = {}
        """By dotted name."""
        self.ranks: dict[Term, int] = {}

    @classmethod
    def at(cls, function: ast.AST, place: ast.stmt) -> Reader:
        """The values just before a statement runs."""
        reader, holder = cls(), function
        while holder is not place:
            if not isinstance(holder, (*FUNCTIONS, ast.If)):
                reader.forget(holder)  # a loop comes round with other values
            block, holder = next((b, s) for b in blocks(holder) for s in b if contains(s, place))
            reader.run(block[: block.index(holder)])
        return reader

    def run(self, block: Iterable[ast.stmt]) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                term = self.term(value)
                for target in targets:
                    self.store(target, term)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.store(target, self.term(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                self.store(target, self._arithmetic(node, operator, self.term(target), self.term(value)))
            case ast.If():
                self._merge(node)
            case _:
                self.forget(node)

    def _merge(self, branch: ast.If) -> None:
        condition, before = self.term(branch.test), self.names
        outcomes = []
        for arm in (branch.body, branch.orelse):
            self.names = dict(before)
            ranks = dict(self.ranks)
            self.run(arm)
            self.ranks = ranks
            if not arm or not isinstance(arm[-1], EXITS):
                outcomes.append(self.names)
        first, second = (outcomes * 2 or [before, before])[:2]
        flags = {(TRUE, FALSE): condition, (FALSE, TRUE): Term(not_, [condition])}
        self.names = {}
        for name in {*first, *second}:
            pair = first.get(name, NOTHING), second.get(name, NOTHING)
            agreed = pair[0] == pair[1] and name in first and name in second
            self.names[name] = pair[0] if agreed else flags.get(pair) or _unknown(branch, name)

    def forget(self, node: ast.AST) -> None:
        """Give a fresh value to all that may be assigned or changed under a node."""
        for inner in walk(node):
            changed: ast.AST | None = None
            if isinstance(getattr(inner, "ctx", None), (ast.Store, ast.Del)):
                changed = inner
            elif isinstance(inner, ast.Call) and isinstance(inner.func, ast.Attribute) and mutates(inner.func.attr):
                changed = inner.func.value
            while isinstance(changed, ast.Subscript):
                changed = changed.value
            if changed and (name := dotted(changed)):
                self._bind(name, _unknown(node, name))

    def _bind(self, name: str, term: Term) -> None:
        for stale in [key for key in self.names if key.startswith(f"{name}.")]:
            del self.names[stale]
        self.names[name] = term

    def store(self, target: ast.expr, term: Term) -> None:
        if name := dotted(target):
            self._bind(name, term)
        elif isinstance(target, (ast.Tuple, ast.List)):
            stars = [i for i, element in enumerate(target.elts) if isinstance(element, ast.Starred)]
            if not stars and term.function == "shape":
                cut = bounds(term)
                if cut.stop is None and (cut.start or 0) >= 0:
                    self.ranks[term.args[0]] = (cut.start or 0) + len(target.elts)
            for index, element in enumerate(target.elts):
                if isinstance(element, ast.Starred):
                    self.forget(element)
                else:
                    self.store(
                        element, self._item(term, index - len(target.elts) if stars and index > stars[0] else index)
                    )
        else:
            self.forget(target)

    def fork(self, other: Reader) -> None:
        """Start from where another reader stands."""
        self.names, self.ranks = copy.copy(other.names), copy.copy(other.ranks)

    def term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=bool(truth)):
                return TRUE if truth else FALSE
            case ast.Constant(value=value):
                return constant(value) if isinstance(value, int) else symbol("literal", label=repr(value))
            case ast.Name(id=name):
                return self.names.get(name) or symbol("name", label=name)
            case ast.Attribute(value=owner, attr="shape"):
                return shape(self.term(owner))
            case ast.Attribute(value=owner, attr=name):
                return self.names.get(dotted(node) or "") or symbol("attribute", self.term(owner), label=name)
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                return symbol("tuple", *map(self.term, elements))
            case ast.Starred(value=value):
                return symbol("spread", self.term(value))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.term(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Term(not_, [self.term(operand)])
            case ast.BoolOp(op=operator, values=values):
                return symbol("any" if isinstance(operator, ast.Or) else "all", *map(self.term, values))
            case ast.BinOp(left=left, op=operator, right=right):
                return self._arithmetic(node, operator, self.term(left), self.term(right))
            case ast.Compare(left=left, ops=operators, comparators=others):
                terms = [*map(self.term, (left, *others))]
                links = [_compared(*link) for link in zip(operators, terms, terms[1:], strict=False)]
                return links[0] if len(links) == 1 else symbol("all", *links)
            case ast.Subscript():
                return self.subscript(node)
            case ast.Call():
                return self._pure_call(node) or self.call(node)
        return self.opaque(node)

    def opaque(self, node: ast.expr) -> Term:
        self.forget(node)
        return _unknown(node)

    def call(self, node: ast.Call) -> Term:
        return self.opaque(node)

    def subscript(self, node: ast.Subscript) -> Term:
        whole = self.term(node.value)
        if (index := integer(node.slice)) is not None:
            return self._item(whole, index)
        cut = node.slice
        if isinstance(cut, ast.Slice) and cut.step is None and (tensor := whole.operands("shape")):
            ends = [integer(cut.lower), integer(cut.upper)]
            if whole == shape(tensor[0]) and [cut.lower, cut.upper].count(None) == ends.count(None):
                return shape(tensor[0], *ends)
        if isinstance(cut, (ast.Name, ast.Constant)):
            return symbol("item", whole, self.term(cut))
        return self.opaque(node)

    def _item(self, sequence: Term, index: int) -> Term:
        if sequence.function == "shape":
            cut = bounds(sequence)
            return dimension(sequence.args[0], index + ((cut.start if index >= 0 else cut.stop) or 0))
        elements = items(sequence, self.ranks)
        if elements is not None and -len(elements) <= index < len(elements):
            return elements[index]
        return symbol("item", sequence, constant(index))

    def _arithmetic(self, node: ast.AST, operator: ast.operator, left: Term, right: Term) -> Term:
        if any(side.function in ("tuple", "shape") for side in (left, right)):
            if isinstance(operator, ast.Add):
                return symbol("tuple", *_spread(left), *_spread(right))
            return symbol("tuple", symbol("spread", left if left.operands("tuple") else right, _unknown(node)))
        match operator:
            case ast.Add():
                return left + right
            case ast.Sub():
                return left - right
            case ast.Mult():
                return left * right
            case ast.FloorDiv():
                return quotient(left, right)
            case ast.Mod():
                return remainder(left, right)
            case ast.Div():
                return Term(truediv, (left, right))
            case ast.BitOr() | ast.BitAnd() if all(is_condition(side) for side in (left, right)):
                return symbol("any" if isinstance(operator, ast.BitOr) else "all", left, right)
        return symbol("operation", left, right, label=type(operator).__name__)

    def _pure_call(self, node: ast.Call) -> Term | None:
        """The built-in and size arithmetic that a test or an amount is made of."""
        name = last_name(node.func) or ""
        if isinstance(node.func, ast.Attribute) and name in ("size", "is_integer"):
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            owner = self.term(node.func.value)
            if name == "is_integer":
                return Term(eq, (remainder(*ratio), ZERO)) if (ratio := owner.operands(truediv)) else None
            if not given:
                return shape(owner)
            axis = integer(given[0])
            return symbol("item", shape(owner), self.term(given[0])) if axis is None else dimension(owner, axis)
        if isinstance(node.func, ast.Attribute) and dotted(node.func.value) not in ("math", "np", "numpy"):
            return None
        if node.keywords or not node.args or name not in ARITHMETIC:
            return None
        return _applied(ARITHMETIC[name], [self.term(argument) for argument in node.args], self.ranks)


def _applied(name: str, arguments: Sequence[Term], ranks: dict[Term, int]) -> Term:
    first = arguments[0]
    ratio = first.operands(truediv)
    several = arguments if len(arguments) > 1 else items(first, ranks)
    match name:
        case "tuple" | "list" | "bool" if name != "bool" or is_condition(first):
            return first
        case "ceil" if ratio:
            return -quotient(-ratio[0], ratio[1])
        case "floor" if ratio:
            return quotient(*ratio)
        case "int" if ratio and plainly_not_negative(ratio[0]) and is_stride(ratio[1]):  # a negative one is rounded up
            return quotient(*ratio)
        case "int" | "float" if not any(part.function in _MAY_BE_FRACTIONS for part in first.subterms()):
            return first
        case "abs":
            return Term(abs, [first])
        case "max" | "min" if several:
            return (largest if name == "max" else smallest)(*several)
        case "any" | "all" if several:
            return symbol(name, *several)
        case "_ceil_div" if len(arguments) == 2:
            return -quotient(-first, arguments[1])
        case "_exact_div":
            return Term(truediv, arguments)
        case "sum" if several and len(arguments) == 1:
            return reduce(Term.__add__, several)
        case "_differ":
            return Term(not_, [Term(eq, arguments)])
    return symbol("operation", *arguments, label=name)


def _compared(operator: ast.cmpop, left: Term, right: Term) -> Term:
    match operator:
        case ast.Eq():
            return Term(eq, (left, right))
        case ast.NotEq():
            return Term(not_, [Term(eq, (left, right))])
        case ast.Gt() | ast.GtE():
            return symbol("positive", left - right + (ONE if isinstance(operator, ast.GtE) else ZERO))
        case ast.Lt() | ast.LtE():
            return symbol("positive", right - left + (ONE if isinstance(operator, ast.LtE) else ZERO))
    return symbol("operation", left, right, label=type(operator).__name__)


def is_condition(term: Term) -> bool:
    return term.function in (eq, not_, "positive", "any", "all")


def _spread(sequence: Term) -> tuple[Term, ...]:
    return sequence.operands("tuple") or (symbol("spread", sequence),)


def _unknown(node: ast.AST, name: str = "") -> Term:
    place = (getattr(node, field) for field in ("lineno", "col_offset", "end_lineno", "end_col_offset"))
    return symbol("unknown", label=f"{name}@{':'.join(map(str, place))}")
