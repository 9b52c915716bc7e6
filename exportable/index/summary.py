"""A file reduced to its names: small enough to keep for a million lines, and to cache as JSON."""

import ast
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypedDict

from exportable.index.export_calls import EXPORT_CALL, model_builders
from exportable.syntax.guard import during_export
from exportable.syntax.helpers import is_helper
from exportable.syntax.liveness import live_parts, live_statements
from exportable.syntax.nodes import (
    CHILD_FIELDS,
    FUNCTIONS,
    Function,
    dotted,
    first_line,
    imported,
    last_name,
    statements,
    walk,
)
from exportable.syntax.source import MAX_DEPTH, TOO_DEEP, Unreadable

_CHANGING = (".append", ".add_module", ".extend", ".insert", ".pop")
REGISTERS = ("register_buffer", "register_parameter", "add_module", "setattr")
_NEVER_FOLLOWED = {"torch", "numpy", "math", "typing", "functools", "collections", "itertools"}
LOOKUPS = frozenset({"eval", "globals", "__import__"})
SCRIPTERS = frozenset({"script", "script_if_tracing", "_script_if_tracing", "script_method"})
_NOTED_CALLS = (*_CHANGING, *REGISTERS, *SCRIPTERS, "suppress")
INFERENCE_METHOD = re.compile(r"(\w+_)?(infer(ence)?|predict|generate|synthesi[sz]e?)(_\w+)?")


class Uses(TypedDict):
    """Dotted names, joined by spaces. A method of an unnamed receiver is `.name`."""

    calls: str
    reads: str


class Summary(TypedDict):
    imports: dict[str, str]
    """Module-level name to what it imports. A relative import starts with dots."""
    inner_imports: dict[str, str]
    stars: list[str]
    aliases: dict[str, str]
    """`name = a.b.c`, and `name = partial(a.b.c, ...)` with a `*` in front."""
    variables: list[str]
    """Module-level names that hold anything else, or more than one thing."""
    classes: dict[str, list[str]]
    """Qualified name to bases. One that is computed is `?`."""
    attributes: dict[str, str]
    """By class, the names that its methods assign on `self` or register, joined by spaces."""
    changed: dict[str, str]
    """Those of them that a method other than `__init__` assigns."""
    functions: dict[str, Uses]
    """By qualified name. A nested function counts as part of the one around it."""
    top_level_calls: str
    """What the file calls outside its functions, as a script or a notebook does."""
    beside_forward: list[str]
    """The inference methods whose receiver is also called itself, as with `net.predict(x)` and `net(x)`."""
    as_forward: list[str]
    """The methods that are put in the place of a `forward`, as by `net.forward = net.infer`."""
    scripted: list[str]
    """What is decorated with, or passed to, `torch.jit.script`."""
    handlers: list[str]
    """The functions that have an `except` clause, or call `suppress`."""
    stores: list[str]
    """Attributes that are assigned on something other than `self`."""
    memoised: list[str]
    """The functions with a decorator that has `cache` in its name, as imported."""
    tables: dict[str, list[str]]
    """The names that each module-level dict, list or tuple holds."""
    exports: list[list[str]]
    """For each export call, what builds its model."""
    places: dict[str, list[int]]
    """The first and last line of the top-level statement that defines or assigns a name, where there is just one."""


def without_places(summary: Summary) -> Summary:
    """The part of a summary that stays the same when lines merely move."""
    return {**summary, "places": {}}


def same_meanings(first: Mapping[Path, Summary], second: Mapping[Path, Summary]) -> bool:
    return first.keys() == second.keys() and all(
        summary is second[path] or without_places(summary) == without_places(second[path])
        for path, summary in first.items()
    )


def summarise(tree: ast.Module) -> Summary:
    summary = Summary(
        imports={},
        inner_imports={},
        stars=[],
        aliases={},
        variables=[],
        classes={},
        attributes={},
        changed={},
        functions={},
        top_level_calls="",
        beside_forward=[],
        as_forward=[],
        scripted=[],
        handlers=[],
        stores=[],
        memoised=[],
        tables={},
        exports=[],
        places=_places(tree),
    )
    _module_names(tree, summary)
    scopes = [_uses(tree.body, "", summary), *summary["functions"].values()]
    if any(
        EXPORT_CALL.fullmatch(name) for uses in scopes if "export" in uses["calls"] for name in uses["calls"].split()
    ):
        summary["exports"] = model_builders(tree)
    summary["top_level_calls"] = scopes[0]["calls"]
    summary["beside_forward"] = _beside_forward({name for uses in scopes for name in uses["calls"].split()})
    summary["stores"] = sorted(set(summary["stores"]))
    _drop_what_leads_nowhere(summary)
    return summary


def _beside_forward(calls: set[str]) -> list[str]:
    found = set()
    for name in calls:
        receiver, _, method = name.rpartition(".")
        is_called_itself = receiver in calls or f"{receiver}.forward" in calls
        if is_called_itself and receiver not in ("", "self", "super") and INFERENCE_METHOD.fullmatch(method):
            found.add(method)
    return sorted(found)


def _places(tree: ast.Module) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    first = 1
    for statement, following in zip_longest(tree.body, tree.body[1:]):
        last = statement.end_lineno or statement.lineno
        is_alone = first <= statement.lineno and (following is None or last < first_line(following))
        for inner in statements([statement]):
            if isinstance(inner, (*FUNCTIONS, ast.ClassDef)):
                names = [inner.name]
            else:
                names = [each.id for each in getattr(inner, "targets", ()) if isinstance(each, ast.Name)]
            places.update({name: [first, last] if is_alone and name not in places else [] for name in names})
        first = last + 1
    return {name: lines for name, lines in places.items() if lines}


def _drop_what_leads_nowhere(summary: Summary) -> None:
    """Removes local variables and torch's own names from a summary. Following them would be most of a warm run."""
    imports = summary["inner_imports"] | summary["imports"]
    library = {name for name, meaning in imports.items() if meaning.partition(".")[0] in _NEVER_FOLLOWED}
    defined = {*imports, *summary["aliases"], *summary["variables"], *summary["functions"], *summary["classes"]}
    defined |= LOOKUPS
    has_stars = bool(summary["stars"])

    def kept(called: bool, name: str) -> str:
        head, dot, rest = name.partition(".")
        if head in ("self", "cls", "super") and "." not in rest:
            return name if dot or head == "self" else ""
        if head in library and not rest.startswith("ops.") and rest != "load":
            return ""
        if head in defined or (has_stars and head not in ("self", "")):
            return name
        return f".{name.rpartition('.')[2]}" if called and dot else ""

    kept_call, kept_read = cache(partial(kept, True)), cache(partial(kept, False))
    summary["top_level_calls"] = " ".join(sorted({*map(kept_call, summary["top_level_calls"].split())} - {""}))
    for uses in summary["functions"].values():
        uses["calls"] = " ".join(sorted({*map(kept_call, uses["calls"].split())} - {""}))
        uses["reads"] = " ".join(sorted({*map(kept_read, uses["reads"].split())} - {""}))


def _module_names(tree: ast.Module, summary: Summary) -> None:
    assigned: dict[str, list[ast.expr | None]] = {}
    for statement in statements(tree.body):
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            for name, meaning in imported(statement):
                if name == "*":
                    summary["stars"].append(meaning[:-2] if meaning[:-1].strip(".") else meaning[:-1])
                elif statement.col_offset == 0:
                    summary["imports"][name] = meaning
                else:  # One under `except` or `else` is a fallback for the first.
                    summary["imports"].setdefault(name, meaning)
        elif isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.For)):
            plain = statement.value if isinstance(statement, (ast.Assign, ast.AnnAssign)) else None
            for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                for node in walk(target):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        assigned.setdefault(node.id, []).append(plain if node is target else None)
    for name, values in assigned.items():
        # `name = None` is the usual fallback for an import that failed.
        real = [value for value in values if not (isinstance(value, ast.Constant) and value.value is None)]
        if name in summary["imports"] and not real:
            continue
        if len(real) == 1 and name not in summary["imports"] and (alias := _alias(real[0])) and alias != name:
            summary["aliases"][name] = alias
        else:
            summary["variables"].append(name)
            items = [item for value in real for item in getattr(value, "elts", None) or getattr(value, "values", ())]
            if listed := [entry for item in items if (entry := _alias(item))]:
                summary["tables"][name] = [entry.lstrip("*") for entry in listed]


def _alias(value: ast.expr | None) -> str | None:
    if isinstance(value, ast.Call) and value.args and last_name(value.func) in {"partial", *SCRIPTERS}:
        return (wrapped := dotted(value.args[0])) and f"*{wrapped}"
    return dotted(value) if value else None


def _uses(body: Sequence[ast.AST], prefix: str, summary: Summary, in_function: bool = False, depth: int = 0) -> Uses:
    """The names that a scope calls and reads.

    What else it holds goes into `summary`. The scope is walked level by level, which measures its depth on the way.
    This loop is much of a cold run.
    """
    calls: set[str] = set()
    reads: set[str] = set()
    attributes: list[str] = []
    assignments: list[ast.Assign] = []
    level: list[Any] = list(body)
    while level:
        depth += 1
        if depth > MAX_DEPTH:
            raise Unreadable(TOO_DEEP, next((node.lineno for node in level if hasattr(node, "lineno")), None))
        below: list[Any] = []
        for node in level:
            kind = type(node)
            if kind is ast.Name:
                reads.add(node.id)
            elif kind is ast.Constant:
                pass
            elif kind is ast.Attribute:
                if name := dotted(node):
                    reads.add(name)
                else:
                    below.append(node.value)
                if type(node.ctx) is ast.Store:
                    _note_store(node, attributes, summary)
            elif kind is ast.Call:
                below += node.args
                for keyword in node.keywords:
                    if type(keyword.value) is not ast.Constant:
                        below.append(keyword.value)
                if name := dotted(node.func):
                    calls.add(name)
                    if name.endswith(_NOTED_CALLS):
                        _note_call(node, name, prefix[:-1] if in_function else None, attributes, summary)
                elif type(node.func) is ast.Attribute:
                    receiver = node.func.value
                    inherited = type(receiver) is ast.Call and dotted(receiver.func) == "super"
                    calls.add(f"super.{node.func.attr}" if inherited else f".{node.func.attr}")
                    below.append(receiver)
                else:
                    below.append(node.func)
                    # `table[key](...)` calls what the table holds, and `getattr(...)(...)` anything at all.
                    table = dotted(node.func.value) if type(node.func) is ast.Subscript else None
                    calls.add(table or ("eval" if last_name(getattr(node.func, "func", node)) == "getattr" else ""))
            elif kind is ast.Assign:
                below += node.targets
                below.append(node.value)
                assignments.append(node)
            elif kind is ast.BinOp:
                below += (node.left, node.right)
            elif kind is ast.Tuple or kind is ast.List:
                below += node.elts
            elif kind is ast.Return or kind is ast.Expr:
                if node.value:
                    below.append(node.value)
            elif (kind is ast.ClassDef or kind in FUNCTIONS) and is_helper(node):
                pass
            elif kind is ast.ClassDef:
                summary["classes"][prefix + node.name] = [_base_name(base) for base in node.bases]
                _uses(node.body, f"{prefix}{node.name}.", summary, depth=depth)
            elif kind in FUNCTIONS and not in_function:
                _function(node, prefix + node.name, summary, depth)
            elif kind is ast.Import or kind is ast.ImportFrom:
                if in_function:
                    summary["inner_imports"].update(imported(node))
            elif kind is ast.If and in_function and during_export(node.test) is False:
                below += live_parts(node)
                _uses(node.body, prefix, summary, True, depth)
            else:
                if kind is ast.ExceptHandler and in_function:
                    summary["handlers"].append(prefix[:-1])
                elif kind is ast.Subscript and type(node.ctx) is not ast.Load and type(node.value) is ast.Attribute:
                    summary["stores"].append(node.value.attr)
                for field in CHILD_FIELDS[kind]:
                    child = getattr(node, field)
                    if type(child) is list:
                        below += child
                    elif child is not None:
                        below.append(child)
        level = below
    for node in assignments:
        if type(node.value) is ast.Attribute and getattr(node.targets[0], "attr", None) == "forward":
            summary["as_forward"].append(node.value.attr)
    # `block = Block` and then `block(...)` builds one.
    for node in assignments if in_function else ():
        if type(target := node.targets[0]) is ast.Name and target.id in calls:
            values = (node.value.body, node.value.orelse) if type(node.value) is ast.IfExp else (node.value,)
            calls.update(filter(None, map(dotted, values)))
    if attributes:
        owner, _, method = prefix[:-1].rpartition(".")
        summary["attributes"][owner] = " ".join([summary["attributes"].get(owner, ""), *attributes])
        if method != "__init__":
            summary["changed"][owner] = " ".join([summary["changed"].get(owner, ""), *attributes])
    return Uses(calls=" ".join(calls), reads=" ".join(reads))


def _note_store(target: ast.Attribute, own_attributes: list[str], summary: Summary) -> None:
    # self.head = ...
    if dotted(target.value) == "self":
        own_attributes.append(target.attr)
        return
    # model.head = ..., and model.head.fc = ..., which changes `head` too
    summary["stores"].append(target.attr)
    if isinstance(target.value, ast.Attribute):
        summary["stores"].append(target.value.attr)


def _note_call(call: ast.Call, name: str, function: str | None, own_attributes: list[str], summary: Summary) -> None:
    """Notes what a call of one of `_NOTED_CALLS` shows. `function` is the one that it is in."""
    receiver = getattr(call.func, "value", None)
    # model.blocks.append(...)
    if name.endswith(_CHANGING) and isinstance(receiver, ast.Attribute):
        summary["stores"].append(receiver.attr)
    # with suppress(ValueError):
    if function and name.endswith("suppress"):
        summary["handlers"].append(function)
    # self.register_buffer("table", ...), setattr(self, "table", ...)
    elif name.endswith(REGISTERS):
        given = [argument.value for argument in call.args[:2] if isinstance(argument, ast.Constant)]
        own_attributes += [each for each in given if isinstance(each, str)]
    # torch.jit.script(Net()), torch.jit.script(function)
    elif call.args and name.rpartition(".")[2] in SCRIPTERS:
        argument = call.args[0].func if isinstance(call.args[0], ast.Call) else call.args[0]
        summary["scripted"] += filter(None, [dotted(argument)])


def _base_name(base: ast.expr) -> str:
    return dotted(base.value if isinstance(base, ast.Subscript) else base) or "?"


def _function(node: Function, name: str, summary: Summary, depth: int) -> None:
    defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    live = live_statements(node.body)
    uses = _uses([*live, *defaults], f"{name}.", summary, True, depth)
    if len(live) < len(node.body):
        _uses(node.body[len(live) :], f"{name}.", summary, True, depth)  # for what it stores, not for what it calls
    if earlier := summary["functions"].get(name):  # a setter, or the other arm of an `if`
        uses = Uses(calls=f"{earlier['calls']} {uses['calls']}", reads=f"{earlier['reads']} {uses['reads']}")
    summary["functions"][name] = uses
    for decorator in node.decorator_list:
        if last_name(decorator) in SCRIPTERS:
            summary["scripted"].append(name)
        wrapper = last_name(getattr(decorator, "func", decorator)) or ""
        if "cache" in (summary["imports"].get(wrapper) or summary["aliases"].get(wrapper, wrapper)):
            summary["memoised"].append(name)
