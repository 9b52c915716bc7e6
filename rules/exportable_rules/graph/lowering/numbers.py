"""Takes out the calls that would read a size or a value into Python, where it is fixed at the example's.

    len(x), len(x.tolist())    ->    x.shape[0]
    int(t), float(t)           ->    t.long().item(), t.float()
    torch.stack([x] * n)       ->    x.expand(n, *x.shape)

The TorchScript exporter traces numbers as tensors, so there `item()` goes too, and `min` and `max` get helpers.
"""

from __future__ import annotations

import ast

from exportable.syntax.nodes import called, integer
from exportable_rules.graph.lowering.draft import Draft, expression_of, rewritten, standing_for


def kept_in_graph(draft: Draft, statements: list[ast.stmt]) -> list[ast.stmt]:
    return rewritten(statements, lambda node: _call(draft, node) if isinstance(node, ast.Call) else node)


def _call(draft: Draft, call: ast.Call) -> ast.expr:
    match call:
        case ast.Call(ast.Name("len"), [ast.Call(ast.Attribute(x, "tolist")) | x]) if draft.is_tensor(x):
            return standing_for(expression_of("{x}.shape[0]", x=x), call)
        case ast.Call(ast.Name("int"), [value]) if tensor := tensor_behind(draft, value):
            text = "{x}.long()" if draft.is_torchscript else "{x}.long().item()"
            return standing_for(expression_of(text, x=tensor), call, draft.is_torchscript)
        case ast.Call(ast.Name("float" | "bool" as kind), [value]) if tensor := tensor_behind(draft, value):
            return standing_for(expression_of("{x}." + kind + "()", x=tensor), call, gives_tensor=True)
        case ast.Call(ast.Name("any" | "all" as kind), [x]) if draft.is_tensor(x):
            return standing_for(expression_of("{x}." + kind + "()", x=x), call, gives_tensor=True)
        case ast.Call(ast.Attribute(x, "item"), []) if draft.is_torchscript or draft.types(call) != {"int"}:
            return standing_for(x, call, gives_tensor=True) if draft.is_tensor(x) else call
        case ast.Call(ast.Name("min" | "max" as kind), [a, b], []) if draft.is_torchscript:
            return standing_for(expression_of("{sym_" + kind + "}({a}, {b})", a=a, b=b), call)
        case ast.Call(_, [ast.BinOp(ast.List([x]), ast.Mult(), count), *rest]) if called(call) in ("stack", "cat"):
            axes = [*rest, *(keyword.value for keyword in call.keywords)]
            if draft.dependence(count) and all(integer(axis) == 0 for axis in axes):
                text = "{x}.expand({n}, *{x}.shape)" + (".flatten(0, 1)" if called(call) == "cat" else "")
                return standing_for(expression_of(text, x=x, n=count), call)
    return call


def tensor_behind(draft: Draft, node: ast.expr) -> ast.expr | None:
    """A tensor itself, or the `t` of `t.item()`."""
    match node:
        case ast.Call(ast.Attribute(tensor, "item"), []):
            return tensor
    return node if draft.is_tensor(node) else None


def as_tensor(draft: Draft, node: ast.expr) -> ast.expr:
    """A tensor or a number, as a tensor."""
    return tensor_behind(draft, node) or expression_of("{tensors}({x})", x=node)
