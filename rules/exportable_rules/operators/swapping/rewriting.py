"""Writes a swap's replacement for one call."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from contextlib import suppress
from typing import Any

from exportable.authoring import (
    TRACING,
    Before,
    Code,
    Edit,
    Edited,
    Fresh,
    Helper,
    Hole,
    Replace,
    Template,
    always,
    block,
    during_export,
)
from exportable.facts.effects import can_hoist
from exportable.syntax.nodes import dotted, integer, is_store, last_name, names_in, start, walk
from exportable_rules.operators.swapping.calls import Use
from exportable_rules.operators.swapping.conditions import Given, literal_values
from exportable_rules.operators.swapping.swap import Swap

_SHORT, _LONG = 20, 40
"""An argument gets a name of its own if it is used twice and is not short, or if it is long."""
_NEW_TENSORS = ("zeros", "ones", "full", "empty", "clone")
_WORKED_OUT = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.ListComp, ast.Call)
_LIBRARIES = ("torch", "F", "math")


class Rewrite:
    """The edits that put a row's replacement in the place of one call. `tests` are to join the guard."""

    def __init__(self, swap: Swap, use: Use, given: Given, tests: list[ast.expr], code: Code) -> None:
        self._swap, self._use, self._given, self._code = swap, use, given, code
        self._values = literal_values(swap, given)
        text = swap.replacement
        self.writes = use.in_place and not swap.only_changes_value and not _is_new(use.args[0])
        if self.writes:
            text = f"placing._overwrite({next(iter(given))}, {text})"
        self._replacement = self._simplified(ast.parse(text, mode="eval").body)
        self._tests = [self._simplified(copy.deepcopy(test)) for test in tests]
        self._names: dict[ast.expr, Fresh] = {}
        self.repeated: list[ast.expr] = []
        """The arguments that may have effects, and that the export works out more than once."""
        uses = Counter(node.id for node in walk(self._replacement, *self._tests) if isinstance(node, ast.Name))
        for name, argument in given.items():
            for node in argument if isinstance(argument, tuple) else [argument]:
                if isinstance(node, ast.expr):
                    self._place(name, node, uses[name])

    @property
    def is_guarded(self) -> bool:
        return not self._swap.identity or bool(self._tests) or self._use.in_place

    @property
    def calls_helper(self) -> bool:
        return any(_helper(node) for node in walk(self._replacement))

    def edits(self, is_guarded: bool, only_torchscript: bool) -> list[Edit]:
        edits: list[Edit] = []
        if named := sorted(self._names.items(), key=lambda pair: start(pair[0])):
            lines = [Template("{name} = {value}", name=name, value=value) for value, name in named]
            edits.append(always(Before(self._use.node, block(lines))))
        edit = Replace(self._use.node, self._template(self._replacement))
        if not is_guarded:
            return [*edits, always(edit)]
        edits += [always(Replace(value, "{name}", name=name)) for value, name in named]
        if self._swap.in_any_trace:
            return [*edits, during_export(edit, test=TRACING)]
        conditions = [TRACING] if only_torchscript else []
        conditions += map(self._template, self._tests)
        return [*edits, during_export(edit, *conditions, scripts=self._swap.scripts and not self.calls_helper)]

    def _place(self, name: str, node: ast.expr, uses: int) -> None:
        """Gives an argument a name of its own where it needs one, or notes that it is worked out again."""
        if dotted(node) or name in self._values or isinstance(node, ast.Starred) or is_store(node):
            return
        length, pure = len(self._code.text(node)), self._code.is_pure(node)
        if (uses > 1 and (length > _SHORT or not pure)) or (length > _LONG and self.is_guarded):
            if can_hoist(self._code, node):
                name = "operand" if name in ("input", "min", "max", "type") else name
                taken = Fresh(name) in self._names.values()
                self._names[node] = Fresh(f"{name}_{len(self._names) + 1}" if taken else name)
            elif uses > 1 and not pure:
                self.repeated.append(node)

    def _simplified(self, node: ast.expr) -> ast.expr:
        simplified: ast.expr = _Simplify(self._values, self._given).visit(node)
        return simplified

    def _original(self, changed: dict[ast.expr, Hole]) -> Hole:
        edits = [Replace(node, "{new}", new=new) for node, new in {**self._names, **changed}.items()]
        return Edited(self._use.node, *edits) if edits else self._use.node

    def _template(self, expression: ast.expr) -> Template:
        holes: dict[str, Hole] = {}
        rewrite = self

        def hole(value: Hole) -> ast.Name:
            holes[f"hole{len(holes)}"] = value
            return ast.Name(f"{{hole{len(holes) - 1}}}")

        class Fill(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                argument = rewrite._given.get(node.id)
                if isinstance(argument, tuple):
                    return ast.List([hole(rewrite._names.get(item) or item) for item in argument])
                if argument is not None:
                    return hole(rewrite._names.get(argument) or argument)
                return ast.Name(f"{{{node.id}}}") if node.id in _LIBRARIES else node

            def visit_Attribute(self, node: ast.Attribute) -> Any:
                return hole(helper) if (helper := _helper(node)) else self.generic_visit(node)

            def visit_Call(self, node: ast.Call) -> Any:
                if dotted(node.func) != "same":
                    return self.generic_visit(node)
                changed = {rewrite._given[str(each.arg)]: rewrite._template(each.value) for each in node.keywords}
                return hole(rewrite._original({**changed}))

        return Template(ast.unparse(Fill().visit(copy.deepcopy(expression))), **holes)


class _Simplify(ast.NodeTransformer):
    """Puts in the defaults, works out what follows from literals, and drops what that makes needless."""

    def __init__(self, values: dict[str, Any], given: Given) -> None:
        self._values, self._given = values, given

    def _is_default(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in self._values and node.id not in self._given

    def _evaluated(self, node: ast.expr) -> Any:
        if unknown := (names_in(node) & self._given.keys()) - self._values.keys():
            raise NameError(unknown)
        return eval(ast.unparse(node), dict(self._values))

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _WORKED_OUT) and names_in(node) & self._values.keys():
            with suppress(NameError, ValueError, ArithmeticError):
                return _literal(self._evaluated(node))
        return super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _literal(self._values[node.id]) if self._is_default(node) else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        with suppress(NameError):
            return self.visit(node.body if self._evaluated(node.test) else node.orelse)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        node.keywords = [each for each in node.keywords if not self._is_default(each.value)]
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        return node.right if integer(node.left) == 1 and isinstance(node.op, ast.Mult) else node


def _literal(value: Any) -> ast.expr:
    node = ast.parse(repr(value), mode="eval").body
    ast.literal_eval(node)  # An infinity has no literal.
    return node


def _helper(node: ast.AST) -> Helper | None:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.attr.startswith("_"):
        return Helper(node.value.id, node.attr)
    return None


def _is_new(receiver: ast.expr) -> bool:
    """Whether nothing else can see the tensor that an in-place method writes to."""
    return isinstance(receiver, ast.Call) and any(word in (last_name(receiver.func) or "") for word in _NEW_TENSORS)
