"""An export fails in code that no eager call runs: it is sent the way that those take."""

import ast

from exportable.authoring import Code, Harm, Replace, Report, Reports, Rule, assumed
from exportable.facts.dependence import dependence
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import last_name, walk

rule = Rule("export-detour", Harm.FAILS)


@rule.on(ast.If, watched=True)
def detour(node: ast.If, code: Code) -> Reports:
    seen = code.seen(node.test)
    if not (code.failed() and seen and seen.types == {"bool"} and len(seen.values) == 1):
        return
    [truth] = seen.values
    taken, other = (node.body, node.orelse) if truth else (node.orelse, node.body)
    if any(isinstance(part, ast.Return) and code.ran(part) for part in walk(*taken)):
        other = [*other, *code.after(node)]
    statements = [part for part in walk(*other) if isinstance(part, ast.stmt)]
    stopped = next(filter(code.blamed, statements), None)
    if stopped is None or any(map(code.ran, statements)):
        return
    # A test for a symbolic size, like the export guard, leads to code that was written for this very export.
    is_meant = mentions_guard(node.test) or any(last_name(part) == "SymInt" for part in walk(node.test))
    if not (is_meant or dependence(code, node.test) or code.scripted(node)):
        edit = Replace(node.test, "{exporting}() or {it}" if truth else "not {exporting}() and {it}", it=node.test)
        fix = assumed("Take the eager path during export", "the other path only stands in for this one", edit)
        yield Report(
            stopped, f"Only an export comes here, since the test at line {node.lineno} goes the other way", fix
        )
