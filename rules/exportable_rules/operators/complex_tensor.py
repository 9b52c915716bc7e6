"""Complex tensors become pairs of real ones during export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Report, Reports, Rule
from exportable.syntax.nodes import dotted, last_name, same, walk
from exportable_rules.operators.pairs import first_operand, is_paired, pair, seen_complex

rule = Rule("complex-tensor", Harm.FAILS, exporters=TORCHSCRIPT)

_MESSAGE = "complex tensors export only with `dynamo=True`"


@rule.on_call("polar", "view_as_complex", "complex")
def check_call(call: ast.Call, code: Code) -> Reports:
    operand = first_operand(call)
    if (code.qualified(call.func) or "").startswith("torch.") and operand and not is_paired(operand):
        if _is_kept(call, code):
            advice = "Store the cosine and sine, or `view_as_real` of it, and make it complex where it is used."
            yield Report(call, _MESSAGE, advice=advice, needs_run=True)
        else:
            yield Report(call, _MESSAGE, pair(operand), needs_run=True)


@rule.on(ast.Constant)
def check_literal(literal: ast.Constant, code: Code) -> Reports:
    """In `2j * pi * angles`, the first tensor that the literal meets."""
    node: ast.AST = literal
    while isinstance(literal.value, complex) and isinstance(parent := code.parent(node), (ast.BinOp, ast.UnaryOp)):
        other = (parent.left if parent.right is node else parent.right) if isinstance(parent, ast.BinOp) else None
        if other and (is_paired(other) or seen_complex(other, code)):
            return
        if other and code.value(other).is_tensor:
            yield Report(parent, _MESSAGE, None if _is_kept(other, code) else pair(other), needs_run=True)
            return
        node = parent


def _is_kept(node: ast.expr, code: Code) -> bool:
    """Whether a value goes into an attribute, where a pair would outlive the export."""
    statement = code.statement(node)
    return isinstance(statement, ast.Assign) and any(isinstance(target, ast.Attribute) for target in statement.targets)


@rule.on(ast.Attribute, ast.Name, watched=True)
def check_stored(node: ast.Attribute | ast.Name, code: Code) -> Reports:
    """Only a run tells that a table such as the rotations of a rotary encoding is complex."""
    if not seen_complex(node, code) or is_paired(code.parent(node)) or _is_kept(node, code):
        return
    if isinstance(node, ast.Name):
        is_constant = code.meaning(node) is not None and not code.qualified(node)
    else:
        is_constant = dotted(node.value) == "self" and all(_sets_up(*store) for store in code.attribute_stores(node))
    if is_constant:
        yield Report(node, _MESSAGE, pair(node, "_constant_parts"))


def _sets_up(code: Code, store: ast.Attribute | ast.Call) -> bool:
    """Whether a store is made before the model runs, or only moves the table to a device."""
    statement = code.statement(store)
    moves = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
    if moves and any(last_name(node) == "to" and same(getattr(node, "value", node), store) for node in walk(statement)):
        return True
    return not code.reached(store)
