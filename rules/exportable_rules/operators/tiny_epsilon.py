"""The dynamo exporter's optimiser takes a number of 1e-8 or less for zero, and drops it from a sum."""

import ast

from exportable.authoring import (
    DYNAMO,
    Code,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    during_export,
    safe,
)
from exportable.facts.export_paths import is_kept_original

rule = Rule("tiny-epsilon", Harm.WRONG, DYNAMO)

_LARGEST_DROPPED = 1e-8
_HELPER = Helper("edge_values", "_plus_epsilon")
_MESSAGE = "the exporter drops this small number, so the graph gives NaN or infinity where the rest of the sum is zero"
_TITLE = "Add it as a vector during export"


@rule.on(ast.BinOp, watched=True)
def epsilon_in_a_sum(node: ast.BinOp, code: Code) -> Reports:
    # norm + 1e-8   ->   _plus_epsilon(norm, 1e-8)
    if not _is_open_sum(code, node):
        return
    for x, epsilon in ((node.left, node.right), (node.right, node.left)):
        # The call works out the tensor first, so a number that came first must have no side effect.
        if _is_dropped(code, epsilon) and _is_float_tensor(code, x) and code.is_pure(epsilon):
            edit = Replace(node, "{f}({x}, {epsilon})", f=_HELPER, x=x, epsilon=epsilon)
            # TorchScript takes only a tensor and a float for the helper, whatever the constructor was given.
            has_those_types = isinstance(epsilon, ast.Constant) and code.value(x).proven
            edit = always(edit) if has_those_types else during_export(edit, scripts=False)
            yield Report(node, _MESSAGE, safe(_TITLE, edit), hint=True)


@rule.on(ast.AugAssign, watched=True)
def epsilon_added_in_place(node: ast.AugAssign, code: Code) -> Reports:
    # norm += 1e-8   ->   norm.copy_(_plus_epsilon(norm, 1e-8))
    if not (_is_open_sum(code, node) and _is_dropped(code, node.value)):
        return
    if isinstance(node.target, ast.Name) and any(_is_float_tensor(code, use) for use in code.uses(node.target)):
        edit = Replace(node, "{x}.copy_({f}({x}, {epsilon}))", f=_HELPER, x=node.target.id, epsilon=node.value)
        is_tensor = Template("isinstance({x}, {torch}.Tensor)", x=node.target.id)
        yield Report(node, _MESSAGE, safe(_TITLE, during_export(edit, is_tensor, scripts=False)), hint=True)


def _is_open_sum(code: Code, node: ast.BinOp | ast.AugAssign) -> bool:
    """Whether it is a sum in a graph that was written, which a fix can reach and none has."""
    return isinstance(node.op, ast.Add) and not (code.failed() or code.scripted(node) or is_kept_original(code, node))


def _is_dropped(code: Code, number: ast.expr) -> bool:
    seen = code.seen(number)
    values = seen.values if seen else [getattr(number, "value", None)]
    return any(type(value) is float and 0 < abs(value) <= _LARGEST_DROPPED for value in values)


def _is_float_tensor(code: Code, node: ast.expr) -> bool:
    seen = code.seen(node)
    return bool(seen and seen.types == {"tensor"} and seen.dtypes & {"float32", "float64"})
