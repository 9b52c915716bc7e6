"""An operation that the exporter trips over gives way, during export, to a spelling that was tried and is right."""

import ast
import re

from exportable.authoring import (
    Before,
    Code,
    Edit,
    Edited,
    Fix,
    Fresh,
    Harm,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    block,
    during_export,
    joined,
)
from exportable.facts.effects import can_hoist
from exportable.facts.respellings import Respelling, respellings_of
from exportable.facts.scripting import may_script

rule = Rule("awkward-spelling", Harm.FAILS)

_MODULES = ("torch", "F", "nn")
_TEST_OF_A_RANK = re.compile(r"\{operand\d+\}\.dim\(\) == .*")
_LONGEST_TO_REPEAT = 24
"""An operand that the new spelling reads twice gets a name of its own, if it has more characters than this."""


@rule.on(ast.Call, ast.BinOp, ast.Compare, ast.Subscript, ast.Assign, ast.AugAssign, ast.Expr, watched=True)
def check(node: ast.expr | ast.stmt, code: Code) -> Reports:
    found = respellings_of(code, node)
    fixes = [fix for respelling, operands in found if (fix := _fix(respelling, operands, node, code))]
    if fixes and not code.scripted(node):
        message = "the exporter gets this operation wrong as it is spelled, and right in another spelling"
        if not found[0][0].is_shown:
            message = "the export goes wrong on this line, where another spelling gives the same values"
        harm = Harm.FAILS if code.failed() else Harm.WRONG
        yield Report(node, message, fixes[0], fallbacks=fixes[1:], hint=True, harm=harm)


def _fix(respelling: Respelling, nodes: list[ast.expr], node: ast.expr | ast.stmt, code: Code) -> Fix | None:
    """None where an operand with side effects would be evaluated more often, or not at all."""
    operands = {f"operand{at}": operand for at, operand in enumerate(nodes)}
    read, tested = _holes_in(*respelling.lines), _holes_in(*respelling.conditions)
    if not all(code.is_pure(operands[name]) for name in tested if name in operands):
        return None
    holes: dict[str, Hole] = {name: operands.get(name) or Fresh(name.removesuffix("0")) for name in (*read, *tested)}
    conditions = [_template(text, holes) for text in respelling.conditions]
    is_in_header = hasattr(code.statement(node), "body")
    may_prepare = isinstance(node, ast.stmt) or (can_hoist(code, node) and not is_in_header)
    steps: list[Hole] = []
    for name, operand in operands.items():
        is_pure, is_written = code.is_pure(operand), respelling.is_statement and name == "operand0"
        is_long = len(code.text(operand)) > _LONGEST_TO_REPEAT
        if read.count(name) > 1 and may_prepare and (not is_pure or (is_long and not is_written)):
            holes[name] = Fresh(f"value{len(steps) + 1}" if steps else "value")
            steps.append(Template("{name} = {operand}", name=holes[name], operand=operand))
        elif read.count(name) != 1 and not is_pure:
            return None
    *preparing, new = (_template(text, holes) for text in respelling.lines)
    steps += preparing
    if steps and not may_prepare:
        return None
    # TorchScript compiles the whole guard, even where it is false. So only a plain test of a rank can join it.
    is_plain = len(conditions) == 1 and _TEST_OF_A_RANK.fullmatch(respelling.conditions[0])
    if conditions and not is_plain and may_script(code, node):
        edits = [during_export(_only_if(joined(" and ", conditions), steps, new, node, code), scripts=False)]
    else:
        edits = [during_export(edit, *conditions, scripts=respelling.scripts) for edit in _edits(steps, new, node)]
    assumes = respelling.assumes or "the two spellings agree on all inputs, as they did on the probes"
    return assumed(respelling.title, assumes, *edits)


def _edits(steps: list[Hole], new: Template, node: ast.expr | ast.stmt) -> list[Edit]:
    if isinstance(node, ast.stmt):
        return [Replace(node, block([*steps, new]))]
    return [Before(node, block(steps)), Replace(node, new)] if steps else [Replace(node, new)]


def _only_if(test: Template, steps: list[Hole], new: Template, node: ast.expr | ast.stmt, code: Code) -> Edit:
    """The new spelling where the test holds, and elsewhere the old."""
    if isinstance(node, ast.expr) and not steps:
        return Replace(node, "{new} if {test} else {old}", new=new, test=test, old=node)
    statement = code.statement(node)
    last = new if node is statement else Edited(statement, Replace(node, new))
    return Replace(
        statement, "if {test}:\n    {new}\nelse:\n    {old}", test=test, new=block([*steps, last]), old=statement
    )


def _holes_in(*templates: str) -> list[str]:
    """With repeats."""
    return [name for text in templates for name in re.findall(r"\{(\w+)\}", text) if name not in _MODULES]


def _template(text: str, holes: dict[str, Hole]) -> Template:
    return Template(text, **{name: holes[name] for name in _holes_in(text)})
