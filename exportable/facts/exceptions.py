"""Who catches what a statement raises."""

import ast
from collections.abc import Sequence

from exportable.facts.code import Code
from exportable.syntax.nodes import FUNCTIONS, contains, last_name, walk

_CATCH_ALL = {"Exception", "BaseException"}
_MAX_CALLER_DEPTH = 4


def raises(block: list[ast.stmt]) -> bool:
    """Whatever comes before the `raise`, such as building the message, is lost with it."""
    last = block[-1]
    fails = isinstance(last, ast.Assert) and isinstance(last.test, ast.Constant) and not last.test.value
    if not (fails or isinstance(last, ast.Raise)):
        return False
    return not any(isinstance(node, (ast.Return, ast.Break, ast.Continue, ast.Yield)) for node in walk(*block))


def is_caught(check: ast.stmt, code: Code) -> bool:
    """Whether a handler here or in a caller goes on after this check fails."""
    errors = [node.exc for node in walk(check) if isinstance(node, ast.Raise) and node.exc]
    names = {last_name(getattr(error, "func", error)) for error in errors}
    return _caught(check, {"AssertionError", *_CATCH_ALL, *filter(None, names)}, code, 0)


def _caught(node: ast.AST, raised: set[str], code: Code, depth: int) -> bool:
    child = node
    for holder in code.ancestors(node):
        if child in _protected(holder, raised, code):
            return True
        if isinstance(holder, FUNCTIONS):
            if holder.name == "forward":
                return _layer_call_is_caught(raised, code)
            sites = code.call_sites(holder, catching=True) if depth < _MAX_CALLER_DEPTH else ()
            return any(_caught(call, raised, other, depth + 1) for other, call in sites)
        child = holder
    return False


def _layer_call_is_caught(raised: set[str], code: Code) -> bool:
    """A `forward` has no callers by name, so a `try` around any layer of the same file counts."""
    for name in code.names.summaries[code.path]["handlers"]:
        for node in (member for function in code.defined(name) for member in code.members(function)):
            if (body := _protected(node, raised, code)) and code.reached(node):
                calls = [call for call in walk(*body) if isinstance(call, ast.Call)]
                if any(code.value(call.func).built for call in calls):
                    return True
    return False


def _protected(node: ast.AST, raised: set[str], code: Code) -> Sequence[ast.AST]:
    """The parts of a `try` or `suppress` that may raise one of these errors without stopping the model."""
    if isinstance(node, ast.Try) and any(_handles(handler, raised) for handler in node.handlers):
        return node.body
    if isinstance(node, ast.With) and any("suppress" in code.text(item.context_expr) for item in node.items):
        return [*node.items, *node.body]
    return []


def _handles(handler: ast.ExceptHandler, raised: set[str]) -> bool:
    if isinstance(handler.body[-1], ast.Raise) and raises(handler.body):
        return False
    return handler.type is None or any(last_name(node) in raised for node in walk(handler.type))


def inside_try(code: Code, node: ast.AST) -> bool:
    """Whether a handler in the same function may catch what a node raises, whatever that is."""
    for holder in code.ancestors(node):
        if isinstance(holder, FUNCTIONS):
            break
        if isinstance(holder, ast.Try) and holder.handlers and any(contains(inner, node) for inner in holder.body):
            return True
    return False
