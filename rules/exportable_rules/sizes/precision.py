"""Exporters compute with floats made from sizes in float32, where Python uses float64.

That shows once the result is rounded: `int(90 * 0.7)` is 62 in Python and 63 in float32.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from exportable.authoring import Edited, Helper, Hole, Replace, Template
from exportable.facts.code import Code
from exportable.facts.values import Kind
from exportable.syntax.nodes import last_name, walk
from exportable_rules.sizes.evidence import evidence

_ROUNDERS = {"int", "ceil", "floor", "round", "trunc", "_sym_int", "_sym_ceil", "_sym_floor", "_sym_round"}
_PASSERS = {"min", "max", "_sym_fmin", "_sym_fmax", "_exact_mul", "_exact_div"}


class Precision:
    """Rewrites the inexact steps on the way to one rounding."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.edits: list[Replace] = []
        """Of the assignments that the rounded expression reads."""
        self.assumes: str | None = None
        self._followed: set[ast.AST] = set()

    def is_needed(self, node: ast.expr) -> bool:
        return self._rewrite(node, lambda part: part, scaled=False) is not None

    def exact(self, node: ast.expr, plain: Callable[[ast.expr], Hole]) -> Hole:
        """An expression computed as Python does. `plain` spells the parts that need no care."""
        kept = len(self.edits)
        precise = self._rewrite(node, plain, scaled=False)
        if self.assumes or precise is None:
            # Float64 steps on a value that was already rounded to float32 would bring its error out.
            del self.edits[kept:]
            return plain(node)
        return precise

    def _rewrite(self, node: ast.expr, plain: Callable[[ast.expr], Hole], scaled: bool) -> Hole | None:
        """None if float32 will do. `scaled` says that the value is multiplied afterwards, and its error with it."""
        code = self.code
        if not evidence(code, node):
            return None
        if isinstance(node, ast.BinOp):
            return self._binary(node, plain, scaled)
        if not scaled or not self._is_rough(node):
            return None
        if isinstance(node, ast.Name) and self._follow(node, plain):
            return node
        if isinstance(node, ast.Call) and (name := last_name(node.func) or "") in _PASSERS and not node.keywords:
            if name.startswith("_exact"):
                return node
            if len(node.args) == 2:
                a, b = (self._rewrite(part, plain, scaled) or plain(part) for part in node.args)
                return Template("{f}({a}, {b})", f=Helper("size_math", f"_sym_f{name[-3:]}"), a=a, b=b)
        self.assumes = f"`{code.text(node)}` rounds alike in float32, in which the graph holds it"
        return None

    def _binary(self, node: ast.BinOp, plain: Callable[[ast.expr], Hole], scaled: bool) -> Hole | None:
        product, quotient = isinstance(node.op, ast.Mult), isinstance(node.op, ast.Div)
        sides = (node.left, node.right)
        if product:
            inexact = any(self._is_rough(side) and not isinstance(side, ast.BinOp) for side in sides)
            inexact |= any(self._is_rough(side) and not evidence(self.code, side) for side in sides)
        else:
            rough_divisor = self.code.value(node.right).kind is Kind.FLOAT and not evidence(self.code, node.right)
            inexact = quotient and (
                (scaled and self._is_rough(node))
                or (rough_divisor and self._is_rough(node.right))
                or _is_large(node.left)
            )
        parts = [self._rewrite(side, plain, scaled or product) for side in sides]
        if not inexact and parts == [None, None]:
            return None
        a, b = (part or plain(side) for part, side in zip(parts, sides, strict=True))
        if inexact or (quotient and parts[1] is not None):  # a number over a tensor is traced as a reciprocal
            helper = Helper("size_rounding", "_exact_mul" if product else "_exact_div")
            return Template("{f}({a}, {b})", f=helper, a=a, b=b)
        edits = [Replace(side, "{new}", new=new) for side, new in zip(sides, (a, b), strict=True) if new is not side]
        return Edited(node, *edits) if edits else node

    def _is_rough(self, node: ast.expr) -> bool:
        """Whether a number may have more binary digits than a product in float32 keeps."""
        code = self.code
        value = code.value(node)
        if value.kind in (Kind.INT, Kind.BOOL):
            return False
        if isinstance(node, ast.Call) and (name := last_name(node.func)) in (*_ROUNDERS, "float", "min", "max"):
            return name not in _ROUNDERS and any(map(self._is_rough, node.args))
        if isinstance(node, ast.BinOp) and evidence(code, node):
            if isinstance(node.op, ast.Div):
                return self._is_rough(node.left) or code.value(node.right).constant not in (1, 2, 4, 8, 16, 32, 64)
            return self._is_rough(node.left) or self._is_rough(node.right)
        fixed = value.seen.values if value.seen and not value.seen.varies else ()
        known = fixed or (value.constant,)
        return not all(isinstance(number, (int, float)) and number * 64 % 1 == 0 for number in known)

    def _follow(self, name: ast.Name, plain: Callable[[ast.expr], Hole]) -> bool:
        """Make a variable exact too. Only if it is always rounded, since it then holds a float64 tensor."""
        definitions = self.code.definitions(name)
        for definition in definitions:
            target, value = definition.node, definition.expression
            if (
                value is None
                or not isinstance(target, ast.Name)
                or not all(map(self._is_rounded, self.code.uses(target)))
            ):
                return False
            if target not in self._followed:
                self._followed.add(target)
                already = any(last_name(part) in ("_exact_mul", "_exact_div") for part in walk(value))
                if not already and (new := self._rewrite(value, plain, scaled=True)) not in (None, value):
                    self.edits.append(Replace(value, "{new}", new=new or value))
        return bool(definitions)

    def _is_rounded(self, use: ast.expr) -> bool:
        for user in self.code.ancestors(use):
            called = last_name(user.func) if isinstance(user, ast.Call) else None
            if not isinstance(user, ast.BinOp) and called not in _PASSERS:
                return called in _ROUNDERS
        return False


def _is_large(node: ast.expr) -> bool:
    """Whether this counts a tensor's elements, which can pass 2 ** 24, the end of float32's whole numbers."""
    return any(last_name(part) in ("numel", "nelement", "prod") for part in walk(node))
