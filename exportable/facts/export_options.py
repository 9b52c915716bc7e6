"""The options of an export call, and the places in its file that their values come from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from exportable.facts.code import Code, once_per_node
from exportable.index.export_calls import Assignments
from exportable.syntax.nodes import called, dotted, last_name, walk


class Entry(NamedTuple):
    value: ast.expr
    holder: ast.Call | ast.Dict
    """The call itself, or a dict that it unpacks."""


@once_per_node
def assignments(code: Code, module: ast.Module) -> Assignments:
    return Assignments(module)


def entries_of(code: Code, holder: ast.Call | ast.Dict, depth: int = 0) -> dict[str, Entry]:
    """The keywords of a call or the items of a dict, with those of the dicts that it unpacks, as far as they show."""
    pairs: list[tuple[object, ast.expr]]
    if isinstance(holder, ast.Call):
        pairs = [(keyword.arg, keyword.value) for keyword in holder.keywords]
    else:
        pairs = [
            (key and getattr(key, "value", ""), value) for key, value in zip(holder.keys, holder.values, strict=True)
        ]
    entries: dict[str, Entry] = {}
    for name, value in pairs:
        if isinstance(name, str):
            entries[name] = Entry(value, holder)
        elif name is None and depth < 4 and (table := dict_behind(code, value)):
            entries |= entries_of(code, table, depth + 1)
    return entries


def dict_behind(code: Code, value: ast.expr) -> ast.Call | ast.Dict | None:
    first, *others = origins(code, value)
    is_dict = isinstance(first, ast.Dict) or (isinstance(first, ast.Call) and dotted(first.func) == "dict")
    return first if is_dict and not others and isinstance(first, ast.Dict | ast.Call) else None


def origins(code: Code, value: ast.expr) -> list[ast.expr]:
    """What a value may be: through variables, parameters, the items of dicts and the defaults of argparse."""
    return list(dict.fromkeys(_origins(code, value, {value}))) or [value]


def _origins(code: Code, value: ast.expr, met: set[ast.expr]) -> Iterator[ast.expr]:
    file = assignments(code, code.module)
    earlier = file.values.get(dotted(value) or "?", [])
    if isinstance(value, ast.Attribute) and not earlier:
        earlier = [default for call in file.calls if (default := _default(call, value.attr))]
    elif isinstance(value, ast.Subscript) and isinstance(value.slice, ast.Constant):
        tables = [
            each for each in file.values.get(dotted(value.value) or "?", []) if isinstance(each, ast.Dict | ast.Call)
        ]
        entries = (entries_of(code, table, 4).get(str(value.slice.value)) for table in tables)
        earlier = [entry.value for entry in entries if entry]
    if not earlier:
        yield value
    for each in earlier:
        if each not in met:
            met.add(each)
            yield from _origins(code, each, met)


def _default(call: ast.Call, attribute: str) -> ast.expr | None:
    if called(call) != "add_argument":
        return None
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    flags = [keywords["dest"]] if "dest" in keywords else call.args
    names = [str(flag.value).lstrip("-").replace("-", "_") for flag in flags if isinstance(flag, ast.Constant)]
    return keywords.get("default") if attribute in names else None


def is_version_dependent(code: Code, call: ast.Call) -> bool:
    """Whether the script makes a call only on some releases of torch, or has a plan for the error that it raises."""
    for holder in code.ancestors(call):
        if isinstance(holder, ast.If | ast.IfExp):
            words = " ".join(last_name(part) or "" for part in walk(holder.test, *origins(code, holder.test))).lower()
            if any(word in words for word in ("version", "hasattr", "signature", "torch_")):
                return True
        elif isinstance(holder, ast.Try) and code.statement(call) in walk(*holder.body):
            caught = {last_name(part) for handler in holder.handlers if handler.type for part in walk(handler.type)}
            if caught & {"TypeError", "AttributeError"}:
                return True
    return False
