"""Which nodes of a file the rules are shown."""

import ast
from collections.abc import Collection, Iterator
from itertools import filterfalse
from typing import Any

from exportable.facts.code import Code
from exportable.finding import Problem
from exportable.syntax.helpers import is_helper
from exportable.syntax.liveness import live_parts, live_statements
from exportable.syntax.nodes import FUNCTIONS, Function, blocks, children, first_line, walk

MAX_STATEMENTS = 500
"""Of one function. What is proved of a statement takes the others into account, so time grows with their square."""

_MAY_HIDE = {ast.If, ast.IfExp, ast.BoolOp, ast.For, ast.While}
_MAY_HIDE |= {ast.Assert, ast.Raise, ast.JoinedStr, ast.ClassDef, *FUNCTIONS}


def exported_nodes(code: Code, problems: list[Problem]) -> list[ast.AST]:
    """The nodes of the functions that ran, or without a run of those that a model reaches.

    A function that is too long adds to `problems` instead.
    """
    functions: list[Function]
    if code.watched:
        functions = [node for node in _functions(code.module) if node.lineno in code.run.functions]
    else:
        names = code.session.project.index.reached.get(code.path, ())
        functions = [node for name in names for node in code.defined(name) if isinstance(node, FUNCTIONS)]
    for function in [each for each in functions if _is_too_long(each)]:
        functions.remove(function)
        message = f"`{function.name}` was not checked, as it has more than {MAX_STATEMENTS} statements"
        problems.append(Problem(code.path, function.lineno, message))
    nodes = [node for function in functions for node in _live(code, function, nested=not code.watched)]
    # TorchScript also compiles the statements that did not run.
    return [n for n in nodes if code.ran(n) or code.scripted(n) or n in functions] if code.watched else nodes


def _is_too_long(function: Function) -> bool:
    return len(_statements(function)) - 1 > MAX_STATEMENTS


def nodes_anywhere(code: Code, words: Collection[str], every_statement: bool) -> list[ast.AST]:
    """The nodes of each function or other top-level statement that holds one of the words, or an alias of one.

    With `every_statement`, also the statements of the rest of the file.
    """
    summary = code.names.summaries[code.path]
    meanings = [*summary["imports"].items(), *summary["aliases"].items()]
    words = {*words, *(name for name, meaning in meanings if any(word in meaning for word in words))}
    found: list[ast.AST] = []
    units = list(code.module.body)
    for unit in units:
        if isinstance(unit, (*FUNCTIONS, ast.ClassDef)) and is_helper(unit):
            continue
        if isinstance(unit, ast.ClassDef):
            found += [unit, *walk(*unit.bases)]
            units += unit.body
            continue
        text = "".join(code.source.lines[first_line(unit) - 1 : unit.end_lineno]) if words else ""
        if any(map(text.__contains__, words)):
            found += _live(code, unit, nested=True)
        elif every_statement:
            found += _statements(unit)
    return found


def _statements(root: ast.stmt) -> list[ast.stmt]:
    found = [root]
    for statement in found:
        if hasattr(statement, "body") or isinstance(statement, ast.Match):
            found += [inner for block in blocks(statement) for inner in block]
    return found


def _functions(node: ast.AST) -> Iterator[Function]:
    for statement in (statement for block in blocks(node) for statement in block):
        if isinstance(statement, (*FUNCTIONS, ast.ClassDef)) and is_helper(statement):
            continue
        if isinstance(statement, FUNCTIONS):
            yield statement
        yield from _functions(statement)


def _live(code: Code, root: ast.AST, nested: bool) -> list[ast.AST]:
    members = code.members(root)
    holders = [node for node in members if type(node) in _MAY_HIDE]
    dead = set(walk(*(part for node in holders for part in _hidden(node, code, nested or node is root))))
    return list(filterfalse(dead.__contains__, members))


def _hidden(node: Any, code: Code, enter: bool) -> list[ast.AST]:
    """What an export skips, what runs only on the way to an exception, and f-strings, which cannot be edited inside."""
    if isinstance(node, (ast.If, ast.IfExp, ast.BoolOp)):
        live = set(live_parts(node, code.exporter))
        return [child for child in children(node) if child not in live]
    if isinstance(node, ast.Assert):
        return [node.msg] if node.msg else []
    if isinstance(node, (ast.Raise, ast.JoinedStr)) or (not enter and not isinstance(node, (ast.For, ast.While))):
        return children(node)
    skipped: list[ast.AST] = node.body[len(live_statements(node.body, code.exporter)) :]
    if isinstance(node, FUNCTIONS):
        skipped += [node.args, *node.decorator_list, *filter(None, [node.returns])]
    return skipped
