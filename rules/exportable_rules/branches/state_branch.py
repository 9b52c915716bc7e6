"""A branch on a tensor's values that only updates attributes: an export runs it, and the graph chooses their values."""

import ast

from exportable.authoring import Code, Fresh, Harm, Helper, Hole, Replace, Report, Reports, Rule, assumed, during_export
from exportable.facts.dependence import Dependence, dependence
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import called, dotted, is_store, statements, walk

rule = Rule("state-branch", Harm.WRONG)

_ONLY_IF = Helper("only_if", "_only_if")
_ONE_ARM = """\
with {only_if}({owner}, {tests}):
    {body}"""
_TWO_ARMS = """\
{taken} = {torch}.as_tensor({test}).bool()
with {only_if}({owner}, {taken}):
    {body}
with {only_if}({owner}, ~{taken}):
    {orelse}"""


@rule.on(ast.If, precedence=35)
def updates_attributes(node: ast.If, code: Code) -> Reports:
    owner = _owner([*node.body, *node.orelse])
    if not owner or mentions_guard(node.test) or code.is_elif(node) or code.scripted(node):
        return
    tests = node.test.values if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And) else [node.test]
    is_plain = all(isinstance(test, (ast.Compare, ast.Call)) for test in tests) and not (node.orelse and tests[1:])
    if not is_plain or dependence(code, node.test) is not Dependence.VALUE or _leaves_locals(node, code):
        return
    holes: dict[str, Hole] = {"only_if": _ONLY_IF, "owner": owner, "test": node.test, "body": node.body}
    if node.orelse and not code.is_elif(node.orelse[0]):
        edit = Replace(node, _TWO_ARMS, orelse=node.orelse, taken=Fresh("taken"), **holes)
    elif not node.orelse:
        edit = Replace(node, _ONE_ARM, tests=tests, **holes)
    else:
        return
    assumes = "the update can run on every input, and keeps each attribute's shape"
    message = "The example's values decide whether this update is in the graph, and torch.export stops here"
    fix = assumed("Let the graph choose the attributes' values", assumes, during_export(edit, scripts=False))
    yield Report(node, message, fix)


def _owner(arms: list[ast.stmt]) -> str | None:
    """The one variable whose attributes the statements bind, if they do nothing else but bind locals."""
    owners: set[str | None] = set()
    for statement in statements(arms):
        if isinstance(statement, ast.Assign):
            stores = [part for part in walk(*statement.targets) if is_store(part)]
            owners |= {dotted(part.value) for part in stores if isinstance(part, ast.Attribute)}
            owners |= {None for part in stores if isinstance(part, ast.Subscript)}
        elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and call.args:
            receivers = {"setattr": call.args[0], "register_buffer": getattr(call.func, "value", call)}
            owners.add(dotted(receivers.get(called(call), call)))
        elif not isinstance(statement, ast.If):
            return None
    if len(owners) != 1:
        return None
    changes_in_place = any(called(part).endswith("_") for part in walk(*arms))
    owner = owners.pop()
    return owner if owner and "." not in owner and not changes_in_place else None


def _leaves_locals(node: ast.If, code: Code) -> bool:
    """Whether anything outside an arm reads a variable that the arm binds."""
    arms = [set(walk(*arm)) for arm in (node.body, node.orelse)]
    bound = [(name, arm) for arm in arms for name in arm if isinstance(name, ast.Name) and is_store(name)]
    return any(use not in arm for name, arm in bound for use in code.uses(name))
