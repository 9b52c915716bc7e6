"""Spells each change that the worker proposes for an export call, the most natural way first."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

from exportable.facts.export_options import assignments, entries_of, origins
from exportable.syntax.arguments import UNPACKED, with_keywords
from exportable.syntax.edits import Edit, Helper, Hole, Import, Replace, Template
from exportable.syntax.nodes import called, contains, dotted, integer, walk
from exportable.verify.script.sites import Site

Spellings = Iterator[list[Edit]]
_MAKERS = ("rand", "randn", "zeros", "ones", "empty")
_SHAPE_AT = {"randint": -1, "full": 0}
_CONVERSIONS = ("to", "cuda", "cpu", "half", "float", "double", "long", "int", "bool")


def spellings(site: Site, kind: str, details: dict[str, Any]) -> list[list[Edit]]:
    return [edits for edits in _SPELLERS.get(kind, _options)(site, details) if edits] if site.is_export else []


def _options(site: Site, details: dict[str, Any]) -> Spellings:
    """Where a literal gives the old value it is changed. That has no effect if the command line overrides it."""
    if details.get("dynamo", (None, True))[1] is False and not _suits_torchscript(site):
        return
    code, call = site.code, site.node
    entries = entries_of(code, call)
    literals = {}
    for name in details.keys() & entries.keys():
        old, value = details[name][0], entries[name].value
        found = [each for each in origins(code, value) if isinstance(each, ast.Constant) and each.value == old]
        if len(found) == 1 and not contains(call, found[0]):
            literals[name] = Replace(found[0], "{new}", new=_literal(details[name][1]))
    rest = {name: change for name, change in details.items() if name not in literals}
    if literals:
        yield [*literals.values(), *_at_the_call(site, rest, may_be_unpacked=False)]
    yield _at_the_call(site, details, may_be_unpacked=False)
    if any(keyword.arg is None for keyword in call.keywords):
        yield _at_the_call(site, details, may_be_unpacked=True)


def _at_the_call(site: Site, details: dict[str, Any], may_be_unpacked: bool) -> list[Edit]:
    """An option that comes out of a dict is overridden there, since a second keyword of its name is an error."""
    call, entries = site.node, entries_of(site.code, site.node)
    direct = {keyword.arg: keyword.value for keyword in call.keywords}
    keywords: dict[str, Hole | None] = {}
    overriding = []
    for name, (old, new) in details.items():
        if name not in direct and None in direct and (may_be_unpacked or name in entries or old is not None):
            overriding.append(f"{name}={_literal(new)}")
        elif name == "opset_version" and name in direct and integer(direct[name]) is None:
            keywords[name] = Template("max({old}, {new})", old=direct[name], new=new)
        else:
            keywords[name] = None if new is None else _literal(new)
    if overriding:
        keywords[UNPACKED] = Template("dict({table}, {more})", table=direct[None], more=overriding)
    return [with_keywords(site.code.source, call, keywords)] if keywords else []


def _literal(value: object) -> str:
    return repr(value).replace("'", '"')


def _suits_torchscript(site: Site) -> bool:
    """That exporter needs a file, and returns nothing."""
    is_used = not isinstance(site.code.parent(site.node), ast.Expr)
    return not is_used and site.argument(2) is not None and site.capture is None


def _unwrapped(site: Site, _: dict[str, Any]) -> Spellings:
    code, model = site.code, site.argument(0)
    if model is None:
        return
    wrappers = [each for each in origins(code, model) if "DataParallel" in code.text(each)]
    if wrappers and not any(isinstance(part, ast.If | ast.IfExp) for w in wrappers for part in (w, *_inside(site, w))):
        yield [Replace(model, "{model}.module", model=model)]
    if dotted(model):  # It is wrapped only on some machines.
        test = "isinstance({model}, ({nn}.DataParallel, {nn}.parallel.DistributedDataParallel))"
        yield [Replace(model, f"{{model}}.module if {test} else {{model}}", model=model)]


def _inside(site: Site, node: ast.AST) -> set[ast.AST]:
    """What holds a node but not the export call."""
    return set(site.code.ancestors(node)) - set(site.code.ancestors(site.node))


def _file_name(site: Site, _: dict[str, Any]) -> Spellings:
    if file := site.argument(2):
        yield [Replace(file, "{file}.name", file=file)]


def _dims(site: Site) -> Iterator[tuple[str, ast.Call]]:
    for call in assignments(site.code, site.code.module).calls:
        if called(call) == "Dim" and call.args and isinstance(call.args[0], ast.Constant):
            yield str(call.args[0].value), call


def _wider_bounds(site: Site, details: dict[str, Any]) -> Spellings:
    yield [
        with_keywords(site.code.source, call, dict([details[name]])) for name, call in _dims(site) if name in details
    ]


def _unnamed_dims(site: Site, details: dict[str, Any]) -> Spellings:
    yield [Replace(call, "{dim}.DYNAMIC", dim=call.func) for name, call in _dims(site) if name in details]


def _example(site: Site, details: dict[str, Any]) -> Spellings:
    """The script's own tensors stay as they are wherever something else may read them."""
    call = site.capture or site.node
    keywords = entries_of(site.code, call).get("kwargs")
    given = {"args": site.argument(1, call), "kwargs": keywords and keywords.value}
    if any(given[option] is None for option in details):
        return
    examples = [(example, details[option]) for option, example in given.items() if example and option in details]
    plain = [_item(site, example, *tensor[1:]) for example, tensors in examples for tensor in tensors]
    if all(plain):
        yield [edit for edits in plain for edit in edits]
    yield [
        Replace(example, "{grown}({x}, {gains})", grown=Helper("examples", "_grown"), x=example, gains=_gains(tensors))
        for example, tensors in examples
    ]


def _gains(tensors: list[Any]) -> str:
    gains = {
        number: {axis: size - old[axis] for axis, size in enumerate(new) if size != old[axis]}
        for number, _, _, old, new in tensors
    }
    return repr(gains)


def _item(site: Site, example: ast.expr, key: Any, is_nested: bool, old: list[int], new: list[int]) -> list[Edit]:
    """Edits one tensor of the example, if the source shows which expression that is."""
    holder = _sole_origin(site, example)
    tensor: ast.expr | None = example if key is None else None
    if isinstance(holder, ast.Tuple | ast.List) and not any(isinstance(each, ast.Starred) for each in holder.elts):
        tensor = holder.elts[key] if isinstance(key, int) and key < len(holder.elts) else None
    elif isinstance(holder, ast.Dict | ast.Call) and isinstance(key, str):
        is_dict = isinstance(holder, ast.Dict) or dotted(holder.func) == "dict"
        tensor = entry.value if is_dict and (entry := entries_of(site.code, holder).get(key)) else None
    if tensor is None or is_nested or any(size % max(was, 1) for was, size in zip(old, new, strict=True)):
        return []
    if old == new:
        return [Replace(tensor, "{x}.clone()", x=tensor)]
    sizes, grown = _sizes(_sole_origin(site, tensor)), [at for at in range(len(old)) if old[at] != new[at]]
    if len(sizes) == len(old) and all(integer(sizes[at]) == old[at] for at in grown):
        return [Replace(sizes[at], str(new[at])) for at in grown]
    factors = [size // was if was else 1 for was, size in zip(old, new, strict=True)]
    return [Replace(tensor, "{x}.repeat({factors})", x=tensor, factors=factors)]


def _sole_origin(site: Site, value: ast.expr) -> ast.expr:
    """The expression behind a variable that is assigned once and read nowhere else."""
    uses = [node for node in walk(site.code.module) if isinstance(node, ast.Name) and node.id == dotted(value)]
    values = assignments(site.code, site.code.module).values.get(dotted(value) or "?", [])
    is_sole = len(uses) == 2 and len(values) == 1 and isinstance(site.code.parent(values[0]), ast.Assign)
    return _sole_origin(site, values[0]) if is_sole else value


def _sizes(maker: ast.expr) -> list[ast.expr]:
    """Of a call such as `torch.randn(1, 3).cuda()`."""
    while isinstance(maker, ast.Call) and isinstance(maker.func, ast.Attribute) and maker.func.attr in _CONVERSIONS:
        maker = maker.func.value
    if not isinstance(maker, ast.Call) or called(maker) not in (*_MAKERS, *_SHAPE_AT):
        return []
    given = [keyword.value for keyword in maker.keywords if keyword.arg == "size"] or maker.args
    shape = given[_SHAPE_AT.get(called(maker), 0)] if given else None
    if isinstance(shape, ast.Tuple | ast.List):
        return shape.elts
    return given if called(maker) in _MAKERS else []


def through(site: Site, function: str) -> list[Edit]:
    """Has the call go to a function of another module."""
    return [Replace(site.node.func, "{function}", function=Import(function))]


def inside(site: Site, context: str) -> list[Edit]:
    """Puts the export, and a capture that goes before it, in a `with` block each."""
    statements = dict.fromkeys(site.code.statement(call) for call in (site.capture, site.node) if call)
    return [Replace(each, "with {context}():\n    {body}", context=Import(context), body=each) for each in statements]


_SPELLERS: dict[str, Callable[[Site, dict[str, Any]], Spellings]] = {
    "unwrap": _unwrapped,
    "file": _file_name,
    "bounds": _wider_bounds,
    "dynamic": _unnamed_dims,
    "example": _example,
    "copies": _example,
}
