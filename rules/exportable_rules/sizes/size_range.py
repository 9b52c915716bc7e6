"""A `range` over a size, used as an index or as a tensor's data, becomes `torch.arange`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Hole, Replace, Report, Rule, Template, assumed
from exportable.facts.aliases import index_parts
from exportable.facts.code import Code
from exportable.syntax.nodes import bind, last_name
from exportable_rules.sizes.evidence import evidence
from exportable_rules.sizes.ranges import as_arange, counted

rule = Rule("size-range", Harm.WRONG)

_CASTS = {"Tensor": ".float()", "FloatTensor": ".float()", "LongTensor": "", "IntTensor": ".int()"}
_MESSAGE = "Python counts up to this size, so the graph keeps the example's positions"
_TITLE, _ASSUMES = "count with `torch.arange` during export", "the range is never empty"


@rule.on(ast.Subscript)
def index(node: ast.Subscript, code: Code) -> Iterator[Report]:
    for part in index_parts(node):
        if (
            isinstance(part, (ast.Call, ast.ListComp, ast.Name))
            and counted(code, part)
            and code.value(node.value).is_tensor
        ):
            yield from _report(code, part, part, as_arange(code, part))


@rule.on_call("tensor", "as_tensor", "new_tensor", *_CASTS)
def data(call: ast.Call, code: Code) -> Iterator[Report]:
    name, given = last_name(call.func) or "", bind(call, ("data",))
    if not given or "data" not in given or not code.is_torch_call(call, name):
        return
    sequence = given.pop("data")
    new = as_arange(code, sequence) if set(given) <= {"dtype", "device"} else None
    if new is not None:
        text = "{new}" + _CASTS.get(name, ".to({like})" if name == "new_tensor" else "")
        text += "".join(f".to({key}={{{key}}})" for key in given)
        new = Template(text, new=new, like=getattr(call.func, "value", call), **given)
    yield from _report(code, call, sequence, new)


def _report(code: Code, node: ast.expr, sequence: ast.expr, new: Hole | None) -> Iterator[Report]:
    count = counted(code, sequence)
    if count is None or code.scripted(node) or not (strength := evidence(code, *count.args)):
        return
    if new is None:
        yield Report(node, _MESSAGE, advice="work the values out from `torch.arange`", hint=strength.hint)
    else:
        edit = Replace(node, "{new} if {exporting}() else {old}", new=new, old=node)
        yield Report(node, _MESSAGE, assumed(_TITLE, _ASSUMES, edit), hint=strength.hint)
