"""Spells a complex expression as two real ones."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from exportable.authoring import Code, Edited, Hole, Replace, Template
from exportable.facts.complex_values import COMPLEX_TYPES, LINEAR, PRODUCTS, given_to, is_complex, torch_name
from exportable.syntax.nodes import dotted, walk

_OPERATORS: dict[str, type[ast.operator]] = {"add": ast.Add, "sub": ast.Sub, "div": ast.Div}


class Unsupported(Exception):
    """An operation that has no real form here."""


class Pair(NamedTuple):
    """A complex tensor as its real and imaginary parts. None stands for a part that is zero."""

    real: Hole | None
    imag: Hole | None


def each(pair: Pair, change: Callable[[Hole], Hole]) -> Pair:
    return Pair(*(None if part is None else change(part) for part in pair))


def _combined(first: Hole | None, sign: str, second: Hole | None) -> Hole | None:
    if second is None:
        return first
    if first is None:
        return second if sign == "+" else Template("-{b}", b=second)
    return Template(f"{{a}} {sign} {{b}}", a=first, b=second)


def _times(left: Hole, right: Hole) -> Hole:
    return right if left == 1 else left if right == 1 else Template("{a} * {b}", a=left, b=right)


class Arithmetic(ABC):
    """Values that are needed twice get a name, in a line that is added to `lines`."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.lines: list[Hole] = []

    @abstractmethod
    def new_name(self, wanted: str) -> str: ...

    @abstractmethod
    def real(self, node: ast.expr) -> Hole:
        """A real expression, with whatever complex ones it holds spelled away."""

    @abstractmethod
    def edits_in(self, node: ast.AST) -> list[Replace]:
        """The edits that `real` makes."""

    @abstractmethod
    def pair(self, node: ast.expr) -> Pair:
        """Any expression."""

    def named(self, value: Hole, wanted: str) -> Hole:
        if isinstance(value, (str, int, float)) or (isinstance(value, ast.expr) and dotted(value)):
            return value
        name = self.new_name(wanted)
        self.lines.append(Template("{name} = {value}", name=name, value=value))
        return name

    def held(self, pair: Pair) -> Pair:
        """The pair as names, to be used more than once."""
        if None not in pair and not any(isinstance(part, (str, int, float)) for part in pair):
            return self.unpacked(Template("{real}, {imag}", real=pair.real or 0, imag=pair.imag or 0))
        return Pair(
            *(None if part is None else self.named(part, name) for part, name in zip(pair, ("re", "im"), strict=True))
        )

    def unpacked(self, both: Hole, stem: str = "") -> Pair:
        real, imag = self.new_name(f"{stem}re"), self.new_name(f"{stem}im")
        self.lines.append(Template(f"{real}, {imag} = {{both}}", both=both))
        return Pair(real, imag)

    def full(self, pair: Pair) -> tuple[Hole, Hole]:
        """Both parts as tensors."""
        if pair.real is not None and pair.imag is not None:
            return pair.real, pair.imag
        given = self.named(pair.imag or 0 if pair.real is None else pair.real, "part")
        zeros = Template("{torch}.zeros_like({given})", given=given)
        return (zeros, given) if pair.real is None else (given, zeros)

    def computed(self, node: ast.expr) -> Pair:
        """A complex expression that is a literal, an operator or a call of torch."""
        if isinstance(node, ast.Constant) and isinstance(node.value, complex):
            return Pair(None, int(node.value.imag) if node.value.imag.is_integer() else node.value.imag)
        if isinstance(node, ast.BinOp):
            return self.operation(node.left, type(node.op), node.right)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return each(self.pair(node.operand), lambda part: Template("-{part}", part=part))
        if isinstance(node, ast.Subscript):
            return self.on_each_part(node, node.value)
        if isinstance(node, ast.Call) and (name := torch_name(self.code, node)):
            return self._called(node, name)
        raise Unsupported

    def on_each_part(self, node: ast.Call | ast.Subscript, *operands: ast.expr) -> Pair:
        """Apply an operation such as `reshape` to both parts.

        Its other arguments may be the sizes of complex tensors.
        """
        given = given_to(self.code, node) if isinstance(node, ast.Call) else [node.slice]
        others = [other for other in given if other not in operands]
        if any(is_complex(self.code, other) or not self.code.is_pure(other) for other in others):
            raise Unsupported
        columns = list(zip(*(self.full(self.pair(operand)) for operand in operands), strict=True))
        edits = [edit for other in others for edit in self.edits_in(other)]
        return Pair(*(substituted(node, dict(zip(operands, parts, strict=True)), *edits) for parts in columns))

    def operation(self, left: ast.expr, operator: type[ast.operator], right: ast.expr) -> Pair:
        first, second = self.pair(left), self.pair(right)
        if operator in (ast.Add, ast.Sub):
            if not self._alike(left, right):  # Each part has to be broadcast.
                first, second = (
                    Pair(*self.full(pair)) if self._is_tensor(node) else pair
                    for node, pair in ((left, first), (right, second))
                )
            sign = "+" if operator is ast.Add else "-"
            return Pair(_combined(first.real, sign, second.real), _combined(first.imag, sign, second.imag))
        if operator is ast.Mult:
            return self._product(first, second, _times)
        if operator is ast.MatMult:
            return self._product(first, second, lambda a, b: Template("{a} @ {b}", a=a, b=b))
        if operator is ast.Pow and self.code.integer(right) == 2:
            return self._product(first := self.held(first), first, _times)
        if operator is not ast.Div:
            raise Unsupported
        real, imag = self.held(second)
        divisor = real or 0
        if imag is not None:
            first = self._product(first, Pair(real, Template("-{imag}", imag=imag)), _times)
            divisor = self.named(Template("{a}**2 + {b}**2", a=real or 0, b=imag), "norm")
        return each(first, lambda part: Template("{a} / {b}", a=part, b=divisor))

    def _product(self, first: Pair, second: Pair, times: Callable[[Hole, Hole], Hole]) -> Pair:
        a, b = first if None in second else self.held(first)
        c, d = second if None in first else self.held(second)

        def term(left: Hole | None, right: Hole | None) -> Hole | None:
            return None if left is None or right is None else times(left, right)

        return Pair(_combined(term(a, c), "-", term(b, d)), _combined(term(a, d), "+", term(b, c)))

    def _called(self, call: ast.Call, name: str) -> Pair:
        code = self.code
        given = given_to(code, call)
        types = [each for each in given if code.qualified(each) in COMPLEX_TYPES]
        if types and name in ("zeros", "zeros_like", "new_zeros", "empty", "to"):
            precision = Template("{torch}." + COMPLEX_TYPES[code.qualified(types[0]) or ""])
            if name == "to":
                return each(self.pair(given[0]), lambda part: substituted(call, {given[0]: part, types[0]: precision}))
            like = {given[0]: self.full(self.pair(given[0]))[0]} if is_complex(code, given[0]) else {}
            return Pair(*[substituted(call, {types[0]: precision, **like})] * 2)
        moves = name == "to" and all("device" in code.text(each) or code.value(each).constant for each in given[1:])
        if (
            name in LINEAR
            or moves
            or (name == "pad" and not any(each.arg == "value" for each in call.keywords) and len(call.args) < 4)
        ):
            return self.on_each_part(call, given[0])
        if name in ("cat", "concat", "stack") and call.args and isinstance(call.args[0], (ast.List, ast.Tuple)):
            return self.on_each_part(call, *call.args[0].elts)
        factors = given[1:] if name == "einsum" else given
        if name in PRODUCTS and len(factors) == 2:
            first, second = map(self.pair, factors)
            return self._product(
                first, second, lambda *parts: substituted(call, dict(zip(factors, parts, strict=True)))
            )
        if name in _OPERATORS and len(given) == 2:
            return self.operation(given[0], _OPERATORS[name], given[1])
        if name == "conj":
            real, imag = self.pair(given[0])
            return Pair(real, _combined(None, "-", imag))
        if name == "exp":
            real, imag = self.pair(given[0])
            return self._polar(1 if real is None else Template("{real}.exp()", real=real), imag or 0)
        if name == "view_as_complex":
            return self.unpacked(Template("{x}.unbind(-1)", x=self.real(given[0])))
        if name == "polar" and (bound := code.arguments(call, "abs", "angle")):
            length, angle = bound["abs"], bound["angle"]
            is_unit = code.is_torch_call(length, "ones_like") and code.same_value(given_to(code, length)[0], angle)  # type: ignore[arg-type]
            return self._polar(1 if is_unit else self.real(length), self.real(angle))
        if name == "complex" and (bound := code.arguments(call, "real", "imag")):
            real, imag = self.real(bound["real"]), self.real(bound["imag"])
            if self._alike(bound["real"], bound["imag"]):
                return Pair(real, imag)
            return self.unpacked(Template("{torch}.broadcast_tensors({real}, {imag})", real=real, imag=imag))
        raise Unsupported

    def _polar(self, length: Hole, angle: Hole) -> Pair:
        length, angle = self.named(length, "length"), self.named(angle, "angle")
        return Pair(*(_times(length, Template(f"{{angle}}.{wave}()", angle=angle)) for wave in ("cos", "sin")))

    def magnitude(self, node: ast.expr) -> Hole:
        real, imag = self.full(self.pair(node))
        return Template("({real}**2 + {imag}**2).sqrt()", real=real, imag=imag)

    def phase(self, node: ast.expr) -> Hole:
        """The exporter's own `atan2` divides 0 by 0, and is -pi on the negative real axis."""
        real, imag = self.full(self.held(self.pair(node)))
        slope = Template("({imag} / {real}.masked_fill({real} == 0, 1e-30)).atan()", real=real, imag=imag)
        turn = "{slope} + {math}.pi * (({real} < 0) * (1 - 2 * ({imag} < 0).int())).to({real}.dtype)"
        return Template(turn, slope=self.named(slope, "slope"), real=real, imag=imag)

    def _is_tensor(self, node: ast.expr) -> bool:
        return not self.code.value(node).is_number and any(
            self.code.value(inner).is_tensor for inner in walk(node) if isinstance(inner, ast.expr)
        )

    def _alike(self, first: ast.expr, second: ast.expr) -> bool:
        """Whether a run showed two tensors of one shape."""
        one, other = self.code.seen(first), self.code.seen(second)
        return bool(one and other and one.sizes is not None and one.sizes == other.sizes)


def substituted(node: ast.expr, new: dict[ast.expr, Hole], *edits: Replace) -> Hole:
    return Edited(node, *edits, *(Replace(old, "{new}", new=hole) for old, hole in new.items()))
