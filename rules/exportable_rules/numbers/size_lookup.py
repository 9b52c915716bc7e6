"""A size is looked up in a table of numbers. A sum over the table gives the same number, and stays in the graph."""

import ast

from exportable.authoring import (
    Code,
    Fresh,
    Harm,
    Helper,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    during_export,
    joined,
)
from exportable.facts.observed import Seen
from exportable.facts.sizes.consumers import only_checked
from exportable.syntax.nodes import called

rule = Rule("size-lookup", Harm.WRONG)

_KEY, _VALUE = Fresh("key"), Fresh("value")


@rule.on(ast.Subscript, watched=True)
def subscript(node: ast.Subscript, code: Code) -> Reports:
    # table[n]   ->   sum(value * _equal(n, key) for key, value in table.items())
    if isinstance(node.ctx, ast.Load):
        yield from _report(code, node, node.value, node.slice)


@rule.on_call("get", "index")
def method(call: ast.Call, code: Code) -> Reports:
    if not (code.watched and isinstance(call.func, ast.Attribute) and call.args) or call.keywords:
        return
    if call.func.attr == "get" and len(call.args) <= 2:
        yield from _report(code, call, call.func.value, *call.args)
    elif len(call.args) == 1:
        yield from _report(code, call, call.func.value, call.args[0])


def _report(code: Code, node: ast.expr, table: ast.expr, key: ast.expr, default: ast.expr | None = None) -> Reports:
    found, entries, matches = code.seen(node), _entries(code, node, table), _matches(code, key)
    if found is None or entries is None or matches is None or only_checked(code, node):
        return
    parts = [table, key] if default is None else [table, key, default]
    if not all(map(code.is_pure, parts)) or not (values := _numbers(found, _VALUE)):
        return
    defaults = [None] * len(values) if default is None else _numbers(found, default)
    sums = [_sum(value, otherwise, matches, entries) for value, otherwise in zip(values, defaults, strict=True)]
    new = sums[0] if found.types <= {"int", "float"} else Template("({sums},)", sums=sums)
    assumes = "the table holds only numbers" + ("" if default else ", and has an entry for each size that is served")
    fix = assumed("Choose the entry in the graph", assumes, during_export(Replace(node, new), scripts=False))
    yield Report(node, "a size picks an entry of this table, so the export cannot keep it dynamic", fix)


def _entries(code: Code, node: ast.expr, table: ast.expr) -> Template | None:
    """The clause that goes through the table."""
    seen = code.seen(table)
    holes: dict[str, Hole] = {"key": _KEY, "value": _VALUE, "table": table}
    if seen is None or seen.varies:
        return None
    if "builtins.dict" in seen.classes:
        return Template("{key}, {value} in {table}.items()", **holes)
    if seen.types != {"sequence"}:
        return None
    order = "{value}, {key}" if called(node) == "index" else "{key}, {value}"
    return Template(order + " in enumerate({table})", **holes)


def _matches(code: Code, key: ast.expr) -> Template | None:
    """1 for the entry that the key picks, and else 0. None unless the key is made of sizes that vary."""
    entry: Hole = _KEY
    # table[str(n)], table[f"{n}"], table[int(n)]
    match key:
        case ast.Call(func=ast.Name(id="str"), args=[size]) | ast.JoinedStr(values=[ast.FormattedValue(value=size)]):
            key, entry = size, Template("int({key})", key=_KEY)
    key = _without_cast(key)
    seen = code.seen(key)
    if seen is None or not seen.varies or (seen.minimum or 0) < 0 or _is_a_counter(code, key):
        return None
    sizes: list[Hole] = [*map(_without_cast, key.elts)] if isinstance(key, ast.Tuple) else _numbers(seen, key)
    if not sizes or "float" in seen.types:
        return None
    equal = Helper("size_math", "_equal")
    pairs = zip(sizes, _numbers(seen, entry), strict=True)
    return joined(" * ", [Template("{equal}({a}, {b})", equal=equal, a=a, b=b) for a, b in pairs])


def _without_cast(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(func=ast.Name(id="int" | "tuple"), args=[ast.Name() | ast.Subscript() | ast.Call() as inner]):
            return inner if called(inner) in ("", "size") else node
    return node


def _is_a_counter(code: Code, key: ast.expr) -> bool:
    """A loop's counter is a plain number during export, although longer inputs take it further."""
    names = [node for node in ast.walk(key) if isinstance(node, ast.Name)]
    return any(each.kind in ("loop", "augment") for name in names for each in code.definitions(name))


def _numbers(seen: Seen, whole: Hole) -> list[Hole]:
    """The number itself, or each item of a short sequence of numbers. Empty for anything else."""
    if seen.types <= {"int", "float"}:
        return [whole]
    lengths = {len(value) if isinstance(value, tuple) else 0 for value in seen.values}
    if not seen.types <= {"shape", "sequence"} or len(lengths) != 1:
        return []
    return [Template("{whole}[{at}]", whole=whole, at=at) for at in range(lengths.pop())]


def _sum(item: Hole, default: Hole | None, matches: Template, entries: Template) -> Template:
    holes = {"item": item, "matches": matches, **entries.holes}
    if default is None:
        return Template(f"sum({{item}} * {{matches}} for {entries.text})", **holes)
    text = f"{{default}} + sum(({{item}} - {{default}}) * {{matches}} for {entries.text})"
    return Template(text, default=default, **holes)
