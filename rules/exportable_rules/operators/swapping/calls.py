"""Reads the use of an operator out of a node, however it is spelled."""

from __future__ import annotations

import ast
from typing import NamedTuple

from exportable.authoring import Code, Kind
from exportable.syntax.nodes import dotted
from exportable_rules.operators import census

OPERATORS: dict[type, str] = {
    ast.FloorDiv: "__floordiv__",
    ast.Pow: "__pow__",
    ast.BitOr: "__or__",
    ast.BitXor: "__xor__",
    ast.Invert: "__invert__",
    ast.Mod: "__mod__",
    ast.Mult: "__mul__",
    ast.Sub: "__sub__",
}
_REFLECTED = {"__mul__": "__rmul__", "__sub__": "__rsub__"}
"""The names for `number * tensor` and `number - tensor`, whose first argument is the tensor."""
ATTRIBUTES = ("mT", "mH", "H")


class Use(NamedTuple):
    """One call of an operator, as a function, a method, an attribute or a sign."""

    node: ast.expr | ast.AugAssign
    operator: str
    """As the census names it."""
    args: list[ast.expr]
    """A method's receiver comes first."""
    keywords: dict[str | None, ast.expr]
    in_place: bool = False
    certain: bool = True
    """False for a method of something that only may be a tensor."""

    @property
    def is_method(self) -> bool:
        function = self.node.func if isinstance(self.node, ast.Call) else None
        return isinstance(function, ast.Attribute) and self.args[:1] == [function.value]


def use_of(node: ast.expr | ast.AugAssign, code: Code) -> Use | None:
    """The operator that a node calls, if it may be one of torch's or torchvision's."""
    if isinstance(node, ast.Call):
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        if qualified := code.qualified(node.func):
            name = census.short_name(qualified)
            return Use(node, _out_of_place(name), node.args, keywords, name != _out_of_place(name)) if name else None
        if not isinstance(node.func, ast.Attribute) or code.is_self(node.func.value) or code.meaning(node.func):
            return None
        name = _out_of_place(node.func.attr)
        use = Use(node, name, [node.func.value, *node.args], keywords, name != node.func.attr)
        return use if census.may_be_method(name, use.in_place) else None
    if isinstance(node, ast.Attribute):
        return Use(node, node.attr, [node.value], {}) if isinstance(node.ctx, ast.Load) else None
    if not isinstance(node, (ast.BinOp, ast.UnaryOp, ast.AugAssign)) or type(node.op) not in OPERATORS:
        return None
    name = OPERATORS[type(node.op)]
    if isinstance(node, ast.UnaryOp):
        return Use(node, name, [node.operand], {})
    if isinstance(node, ast.AugAssign):
        return Use(node, name, [node.target, node.value], {})
    if name in _REFLECTED and code.value(node.left).is_number:
        return Use(node, _REFLECTED[name], [node.right, node.left], {})
    return Use(node, name, [node.left, node.right], {})


def use_of_layer(call: ast.Call, operator: str) -> Use:
    """The call of a layer, with the layer as its first argument."""
    return Use(call, operator, [call.func, *call.args], {each.arg: each.value for each in call.keywords})


def layer_called(call: ast.Call, code: Code) -> str | None:
    """The name that the census has for the layer that a run saw called here."""
    seen = code.seen(call.func)
    path, _, name = seen.classes[0].rpartition(".") if seen and seen.classes else ("", "", "")
    if path.startswith("torchvision.transforms."):
        return f"torchvision.transforms.{name}"
    return f"nn.{name}" if path.startswith("torch.nn.") else None


def on_tensor(use: Use, code: Code) -> Use | None:
    """The use, unless it is a method, attribute or operator of something else. This is slow, so ask it last."""
    if use.operator.startswith(("nn.", "torchvision.")) or (
        isinstance(use.node, ast.Call) and code.qualified(use.node.func)
    ):
        return use
    receiver = use.args[0]
    if dotted(receiver) == "self" or (value := code.value(receiver)).kind not in (Kind.TENSOR, Kind.UNKNOWN):
        return None
    if value.seen and "tensor" not in value.seen.types:
        return None
    return use._replace(certain=value.is_tensor)


def _out_of_place(name: str) -> str:
    return name if name.endswith("__") else name.removesuffix("_")
