"""Complex arithmetic becomes real arithmetic during export."""

import ast

from exportable.authoring import DYNAMO, TORCHSCRIPT, Code, Failure, Harm, Report, Reports, Rule
from exportable.facts.code import once_per_node
from exportable.facts.complex_values import MAKERS, TRANSFORMS, is_complex, torch_name
from exportable.syntax.nodes import called, start, walk
from exportable_rules.operators._real_statements import handles_complex, is_stored_table, own_nodes
from exportable_rules.operators._spectra import first_operand
from exportable_rules.operators.pairs import fix_for_dynamo, fixes, is_paired

rule = Rule("complex-tensor", Harm.FAILS)

_MESSAGE = "the TorchScript exporter has no complex type"
_ADVICE = "Keep the real and imaginary parts as two tensors."


@rule.on_call(*MAKERS)
def check_call(call: ast.Call, code: Code) -> Reports:
    operand = first_operand(call)
    if (code.qualified(call.func) or "").startswith("torch.") and operand and not is_paired(operand):
        yield from _report(code, call, None if _is_kept(call, code) else operand)


@rule.on(ast.Constant)
def check_literal(literal: ast.Constant, code: Code) -> Reports:
    """Report the first tensor that a complex literal meets, such as `angles` in `2j * pi * angles`."""
    node: ast.AST = literal
    while isinstance(literal.value, complex) and isinstance(parent := code.parent(node), (ast.BinOp, ast.UnaryOp)):
        other = (parent.left if parent.right is node else parent.right) if isinstance(parent, ast.BinOp) else None
        if other and (is_paired(other) or (code.seen(other) and is_complex(code, other))):
            return
        if other and code.value(other).is_tensor:
            yield from _report(code, parent, None if _is_kept(other, code) else other)
            return
        node = parent


@rule.on(ast.Attribute, ast.Name, watched=True)
def check_stored(node: ast.Attribute | ast.Name, code: Code) -> Reports:
    """Report a stored complex table, such as the rotations of a rotary encoding. Only a run shows its type."""
    if code.seen(node) and is_complex(code, node) and is_stored_table(code, node) and not _is_kept(node, code):
        user = code.parent(node)
        if not (is_paired(user) or called(user).startswith("_constant_pair")):
            yield from _report(code, node, node, "_constant_parts")


@rule.on(ast.Assign, ast.AugAssign, ast.Return, ast.Expr, watched=True)
def check_received(statement: ast.stmt, code: Code) -> Reports:
    """Report a file that only works on complex values which another file makes. The two must change together."""
    if (
        code.exporter == "torchscript"
        and code.failed()
        and statement is _first_in_a_file_with_no_source(code, code.module)
    ):
        for fix in fixes(code, statement, None)[:1]:
            yield Report(statement, _MESSAGE, fix, exporters=TORCHSCRIPT)


@once_per_node
def _first_in_a_file_with_no_source(code: Code, module: ast.Module) -> ast.stmt | None:
    """The first statement that handles complex values, unless another check reports where the file makes them."""
    nodes = [
        node for node in walk(module) if isinstance(node, ast.expr) and code.seen(node) and handles_complex(code, node)
    ]
    for node in nodes:
        if torch_name(code, node) in (*MAKERS, *TRANSFORMS, "stft", "istft") or is_stored_table(code, node):
            return None
        if isinstance(node, ast.BinOp) and any(isinstance(getattr(part, "value", 0), complex) for part in walk(node)):
            return None
    return code.statement(min(nodes, key=start)) if nodes else None


@rule.on(ast.Assign, ast.AugAssign, ast.Return, ast.Expr, watched=True)
def check_failure(statement: ast.stmt, code: Code) -> Reports:
    """Dynamo translates some operations on complex tensors, and which ones changes from release to release."""
    if code.exporter == "dynamo" and code.failed(Failure.ANY) and code.blamed(statement):
        nodes = own_nodes(statement)
        if any(is_complex(code, node) for node in nodes) and "istft" not in (torch_name(code, node) for node in nodes):
            if _only_hands_over_parts(statement, code):
                return
            fix = fix_for_dynamo(code, statement)
            message = "the dynamo exporter cannot translate this operation on complex tensors"
            yield Report(statement, message, fix, None if fix else _ADVICE, exporters=DYNAMO)


def _only_hands_over_parts(statement: ast.stmt, code: Code) -> bool:
    """Whether all that is complex here is like `self.istft(torch.complex(real, imag))`. The fault is in the callee."""
    for node in own_nodes(statement):
        if is_complex(code, node):
            user = code.parent(node)
            is_handed_over = isinstance(user, ast.Call) and node in user.args and not torch_name(code, user)
            if torch_name(code, node) != "complex" or not is_handed_over:
                return False
    return True


def _report(code: Code, node: ast.expr, operand: ast.expr | None, helper: str = "_real_parts") -> Reports:
    if code.exporter != "dynamo":
        found = fixes(code, node, operand, helper)
        fix, advice = (found[0], None) if found else (None, _ADVICE)
        yield Report(node, _MESSAGE, fix, advice, fallbacks=found[1:], exporters=TORCHSCRIPT, needs_run=True)


def _is_kept(node: ast.expr, code: Code) -> bool:
    """Whether a value goes into an attribute, where a pair would outlive the export."""
    statement = code.statement(node)
    return isinstance(statement, ast.Assign) and any(isinstance(target, ast.Attribute) for target in statement.targets)
