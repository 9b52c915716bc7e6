"""The fixes that send a complex computation down the path of real and imaginary parts."""

import ast
from itertools import takewhile

from exportable.authoring import TRACING, Code, Fix, Helper, Replace, always, assumed, block, during_export
from exportable.facts.code import once_per_node
from exportable.facts.export_paths import is_exported
from exportable.syntax.nodes import FUNCTIONS, Function, blocks, called, calls_in, statements, walk
from exportable_rules.operators._real_arithmetic import Unsupported
from exportable_rules.operators._real_statements import RealStatements, handles_complex, own_nodes

TITLE = "Compute on real and imaginary parts during export"
_ASSUMES = "no other code reads these complex values, or changes them in place"
_LAST_RESORT = "As a last resort, copy in a class that stands in for complex tensors"
_LAST_RESORT_ASSUMES = "you export with `dynamo=False`, and the result meets only the operations on the rule's page"


def is_paired(operand: ast.AST | None) -> bool:
    return called(operand).startswith(("_real_parts", "_constant_parts"))


def fixes(code: Code, node: ast.AST, operand: ast.expr | None, helper: str = "_real_parts") -> list[Fix]:
    """The fixes of a complex computation for the TorchScript exporter, best first. The last resort wraps `operand`."""
    # A run shows the complex values that pass between functions, and then all of them must change together.
    scope = code.module if code.watched else code.function(node)
    plain = _in_real_arithmetic(code, scope) if scope else None
    wrap = always(Replace(operand, "{f}({x})", f=Helper("real_parts", helper), x=operand)) if operand else None
    return list(filter(None, [plain, assumed(_LAST_RESORT, _LAST_RESORT_ASSUMES, wrap) if wrap else None]))


def fix_for_dynamo(code: Code, statement: ast.stmt) -> Fix | None:
    """Rewrites a statement, with those after it that go on with complex values."""
    function = code.function(statement)
    following = takewhile(lambda later: not blocks(later) and _is_complex(code, later), code.after(statement))
    for chosen in ([statement, *following], [statement]) if function else ():
        if function and (fix := _rewritten(code, {function: chosen})):
            return fix
    return None


@once_per_node
def _in_real_arithmetic(code: Code, scope: ast.Module | Function) -> Fix | None:
    functions = [node for node in walk(scope) if isinstance(node, FUNCTIONS)] if code.watched else [scope]
    chosen = {
        function: found
        for function in functions
        if isinstance(function, FUNCTIONS)
        and any(map(code.may_run, function.body))
        and (found := [s for s in statements(function.body) if _is_complex(code, s) and is_exported(code, s)])
    }
    if any(map(is_paired, calls_in(*chosen))):
        return None
    # Arms that the run did not take are rewritten too, where they can be.
    ran = {function: list(filter(code.may_run, found)) for function, found in chosen.items()}
    return _rewritten(code, chosen) or (_rewritten(code, ran) if ran != chosen else None)


def _rewritten(code: Code, chosen: dict[Function, list[ast.stmt]]) -> Fix | None:
    rewriters = [RealStatements(code, function, found) for function, found in chosen.items()]
    try:
        new = {
            each: lines for rewriter in rewriters for each in rewriter.statements if (lines := rewriter.rewritten(each))
        }
    except Unsupported:
        return None
    if not new or any(map(code.scripted, chosen)):
        return None
    # Dynamo has a transform of its own, which is faster than a matrix product. Files that hand each other tuples must
    # all do so in the same exports, and any of them may hold such a product.
    only_torchscript = any(rewriter.uses_matrices or rewriter.hands_over_tuples for rewriter in rewriters)
    conditions = [TRACING] if only_torchscript else []
    edits = [during_export(Replace(each, block(lines)), *conditions, scripts=False) for each, lines in new.items()]
    return assumed(TITLE, _ASSUMES, *edits)


def _is_complex(code: Code, statement: ast.stmt) -> bool:
    return any(handles_complex(code, node) for node in own_nodes(statement))
