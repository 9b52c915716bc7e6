"""An input that the model returns as it is gets copied during export, so that the output has a name of its own."""

import ast

from exportable.authoring import (
    DYNAMO,
    Code,
    Edit,
    Failure,
    Fresh,
    Harm,
    Replace,
    Report,
    Reports,
    Rule,
    during_export,
    safe,
)
from exportable.syntax.nodes import dotted, walk

rule = Rule("returned-input", Harm.FAILS, exporters=DYNAMO)

_TITLE = "Return a copy during export"


@rule.on(ast.Return, watched=True)
def check(statement: ast.Return, code: Code) -> Reports:
    if statement.value is None or not code.failed(Failure.DUPLICATE_NAME) or not code.blamed(statement):
        return
    results = _results(statement.value)
    # An input may also come back under another name, as from `nn.Identity`. Then all that could be one is copied.
    parameters = {node.arg for node in walk(code.function(statement) or statement) if isinstance(node, ast.arg)}
    named = [node for node in results if dotted(node) in parameters]
    fixes = []
    for nodes in [named, results] if named != results else [named]:
        if edits := [edit for node in nodes for edit in _copied(node, code)]:
            fixes.append(safe(_TITLE, *edits))
    message = "the model returns one of its inputs, and the dynamo exporter gives both the same name"
    advice = None if fixes else "Return a `clone()` of that input."
    yield Report(statement, message, next(iter(fixes), None), advice, fallbacks=fixes[1:])


def _results(node: ast.expr) -> list[ast.expr]:
    """The items of `a, [b, c]` or of `{"a": a}`, without those that are plainly computed here."""
    if isinstance(node, (ast.Tuple, ast.List)):
        return [result for item in node.elts for result in _results(item)]
    if isinstance(node, ast.Dict):
        return [result for item in node.values for result in _results(item)]
    return [] if isinstance(node, (ast.BinOp, ast.Constant, ast.Starred)) else [node]


def _copied(node: ast.expr, code: Code) -> list[Edit]:
    seen = code.seen(node)
    if seen and seen.types == {"tensor"}:
        # To TorchScript it may be an Optional, which has no `clone`.
        return [during_export(Replace(node, "{x}.clone()", x=node), scripts=False)]
    if seen and seen.types == {"sequence"}:
        copies = Replace(node, "[{item}.clone() for {item} in {x}]", x=node, item=Fresh("item"))
        return [during_export(copies, scripts=False)]
    return []
