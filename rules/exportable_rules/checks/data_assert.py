"""Asserts on a tensor's values or sizes are skipped during export."""

import ast
from itertools import takewhile

from exportable.authoring import Before, Code, Edit, Harm, Report, Reports, Rule, always, assumed, delete, force, safe
from exportable.facts.branches.fork import stored
from exportable.facts.branches.speculation import is_selection
from exportable.facts.checks import atoms, conditions, feeds_only, is_check, is_message
from exportable.facts.code import once_per_node
from exportable.facts.dependence import Dependence, check_dependence, tests_a_type
from exportable.facts.effects import has_effects
from exportable.facts.exceptions import is_caught, raises
from exportable.syntax.nodes import Function, called, names_in, walk, without_docstring

rule = Rule("data-assert", Harm.FAILS)

_SKIP = "Skip the check during export"
_BUILTINS_WITH_EFFECTS = ("setattr", "delattr", "exec", "eval", "next", "open")


@rule.on(ast.Assert, ast.If, ast.Expr)
def check(statement: ast.stmt, code: Code) -> Reports:
    if not (reads := _reads(statement, code)) or code.scripted(statement):
        return
    if obstacle := _obstacle(statement, code):
        yield Report(statement, _message(reads), advice=obstacle, hint=True)
        return
    validator = _validator(statement, code)
    group = validator or _neighbours(statement, code)
    if statement is not next((each for each in group if _reads(each, code)), None):
        return
    reads = max(_reads(each, code) for each in group)
    title, edits = (_SKIP, [_early_return(group)]) if validator else _edits(group, code)
    if all(code.is_pure(condition) for each in group for condition in conditions(each, code)):
        fix = safe(title, *edits)
    else:
        fix = assumed(title, "the calls in its condition change nothing that the model uses", *edits)
    # The size of a selection is known only from values. Any other size costs no more than a warning or a constraint.
    stops = reads is Dependence.VALUE or any(is_selection(code, c) for each in group for c in conditions(each, code))
    yield Report(statement, _message(reads), fix, harm=Harm.FAILS if stops else Harm.NOT_PORTABLE, needs_run=not stops)


@rule.on(ast.Expr, watched=True)
def call_of_a_checker(statement: ast.Expr, code: Code) -> Reports:
    """`match_shape(x, 3, -1)`, where the export stops in what the function works out for its checks."""
    call = statement.value
    if not (isinstance(call, ast.Call) and code.failed() and code.blamed(statement)) or code.scripted(statement):
        return
    callees = list(code.callees(call))
    only_checks = bool(callees) and all(_only_raises(*callee) for callee in callees)
    if only_checks and all(map(code.is_pure, (*call.args, *call.keywords))) and not is_caught(statement, code):
        fix = assumed(_SKIP, f"`{code.text(call.func)}` only checks its arguments", delete(statement))
        yield Report(statement, "The export stops inside this check", fix, last_resort=True)


def _only_raises(code: Code, function: Function) -> bool:
    """Whether a function can raise, and changes nothing but lists of its own."""
    nodes = walk(*function.body)
    for node in nodes:
        if isinstance(node, (ast.Global, ast.Nonlocal, ast.AugAssign)):
            return False
        if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            return False
        if isinstance(node, ast.Call) and not (code.is_pure(node) or _is_harmless(code, node)):
            return False
    return any(isinstance(node, (ast.Raise, ast.Assert)) for node in nodes)


def _is_harmless(code: Code, call: ast.Call) -> bool:
    """A builtin, a method of a string or a tuple, or one of a list that the function itself has made."""
    if not isinstance(call.func, ast.Attribute):
        return (code.qualified(call.func) or "").startswith("builtins.") and called(call) not in _BUILTINS_WITH_EFFECTS
    owner = code.origin(call.func.value)
    return isinstance(owner, (ast.Constant, ast.List)) or call.func.attr in ("count", "index", "size")


def _message(reads: Dependence) -> str:
    what = "values" if reads is Dependence.VALUE else "sizes"
    return f"This check reads a tensor's {what}, which an export cannot record"


@once_per_node
def _may_be_skipped(code: Code, check: ast.stmt) -> bool:
    if not is_check(check, code) or code.silenced(rule.name, check):
        return False
    return all(map(code.is_pure, conditions(check, code))) and not _obstacle(check, code)


def _validator(statement: ast.stmt, code: Code) -> list[ast.stmt]:
    """The body of the function around a check, if it only works values out in order to check them."""
    function = code.function(statement)
    if function is None or statement not in function.body or code.settings.asserts == "delete":
        return []

    def only_checks(each: ast.stmt) -> bool:
        match each:
            case ast.Return(value=None) | ast.Pass():
                return True
            case ast.If(test=test) if not is_check(each, code):
                return code.is_pure(test) and all(map(only_checks, (*each.body, *each.orelse)))
        return _may_be_skipped(code, each) or is_message(each, code) or feeds_only(each, function.body, code)

    body = without_docstring(function)
    return body if len(body) > 1 and all(map(only_checks, body)) else []


def _early_return(body: list[ast.stmt]) -> Edit:
    return Before(body[0], "return")


def _neighbours(statement: ast.stmt, code: Code) -> list[ast.stmt]:
    """The checks that share this one's guard, with the assignments that only they read."""

    def joins(other: ast.stmt) -> bool:
        return _may_be_skipped(code, other) and not _narrows_a_type(other)

    def may_join(other: ast.stmt) -> bool:
        return isinstance(other, ast.Assign) or joins(other)

    if code.settings.asserts == "delete" or not joins(statement):
        return [statement]
    earlier = reversed([*takewhile(may_join, reversed(code.before(statement)))])
    run = [*earlier, statement, *takewhile(may_join, code.after(statement))]
    # Each assignment that other code reads ends a group, and may make the ones before it such assignments too.
    while kept := [each for each in run if isinstance(each, ast.Assign) and not feeds_only(each, run, code)]:
        cut = run.index(kept[-1])
        run = run[:cut] if cut > run.index(statement) else run[cut + 1 :]
    while not _reads(run[-1], code) and not names_in(run[-1]) & stored(run[:-1]):
        run.pop()
    while not _reads(run[0], code) and joins(run[0]):
        run.pop(0)
    return run


def _edits(group: list[ast.stmt], code: Code) -> tuple[str, list[Edit]]:
    first, skip = group[0], _SKIP
    if isinstance(first, (ast.Assert, ast.If)) and _narrows_a_type(first):
        parts = first.test.values if isinstance(first.test, ast.BoolOp) else []
        return skip, [force(part, isinstance(first, ast.Assert)) for part in parts if check_dependence(code, part)]
    if code.settings.asserts == "delete" and is_check(first, code):
        return "Delete the check", [always(delete(first))]  # The user's setting asks for this change.
    if len(group) == 1 and isinstance(first, ast.If) and raises(first.body):
        return skip, [force(first.test, False)]
    return skip, [delete(group)]


def _narrows_a_type(check: ast.stmt) -> bool:
    """After `assert x is not None and ...` TorchScript knows that `x` is a tensor. Under a guard it would forget."""
    if not isinstance(check, (ast.Assert, ast.If)) or (isinstance(check, ast.If) and not raises(check.body)):
        return False
    joined_by = ast.And if isinstance(check, ast.Assert) else ast.Or
    if isinstance(check.test, ast.BoolOp) and not isinstance(check.test.op, joined_by):
        return False
    return any(tests_a_type(atom) for atom in atoms(check.test))


def _reads(statement: ast.stmt, code: Code) -> Dependence:
    """What a check's own condition depends on."""
    if not (is_check(statement, code) or (isinstance(statement, ast.If) and raises(statement.body))):
        return Dependence.NONE
    if not code.may_run(statement):
        return Dependence.NONE
    holder = code.parent(statement)
    while isinstance(holder, ast.If) and is_check(holder, code):
        if not raises(holder.body) and _reads(holder, code):
            return Dependence.NONE
        holder = code.parent(holder)
    own = conditions(statement, code)[: 2 if isinstance(statement, ast.Expr) else 1]
    return max((check_dependence(code, condition) for condition in own), default=Dependence.NONE)


def _obstacle(check: ast.stmt, code: Code) -> str | None:
    """Why skipping a check could change the graph."""
    if has_effects(*conditions(check, code)):
        return "Its condition also assigns. Move that to a statement of its own."
    if is_caught(check, code):
        return "A handler catches it, so it steers the model. Write it as the branch that it is."
    return None
