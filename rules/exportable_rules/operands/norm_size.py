import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Helper, Replace, Report, Rule, assumed
from exportable.facts.code import Code
from exportable.syntax.nodes import bind, last_name
from exportable_rules.operands.export_path import during_export, in_order
from exportable_rules.sizes.evidence import TORCHSCRIPT, evidence

rule = Rule("norm-size", Harm.FAILS, exporters=TORCHSCRIPT)

_LOST_CHANNELS = "instance_norm for unknown channel size"
_MESSAGE = "instance normalisation needs the number of channels, which the exporter has lost"
_TITLE = "make the number of channels a constant"
_ASSUMES = "the number of channels is the same for every input"


@rule.on_call("layer_norm")
def layer_norm(call: ast.Call, code: Code) -> Iterator[Report]:
    given = bind(call, ("input", "normalized_shape", "weight", "bias", "eps"))
    if code.qualified(call.func) != "torch.nn.functional.layer_norm" or not given:
        return
    if evidence(code, given.get("normalized_shape")):
        arguments = in_order(given, input="", normalized_shape="", weight="None", bias="None", eps="")
        helper = Helper("dynamic_layers", "_layer_norm")
        fix = during_export(call, helper, *arguments, title="use mean and variance", assumes="the shape is dynamic")
        yield Report(call, "`layer_norm` exports only with a constant shape", fix, hint=not code.watched)


@rule.on(ast.Call, watched=True)
def instance_norm_call(call: ast.Call, code: Code) -> Iterator[Report]:
    if _LOST_CHANNELS not in code.error or not call.args or _is_wrapped(call.args[0]):
        return
    if code.is_torch_call(call, "instance_norm") or _is_instance_norm(code, call.func):
        edit = Replace(call.args[0], "{f}({x})", f=Helper("size_constants", "_constant_channels"), x=call.args[0])
        yield Report(call, _MESSAGE, assumed(_TITLE, _ASSUMES, edit))


@rule.on(ast.Call, anywhere=("norm", "Norm"), watched=True)
def instance_norm_in_container(call: ast.Call, code: Code) -> Iterator[Report]:
    """A layer in a `Sequential` has no call of its own in the source."""
    if _LOST_CHANNELS not in code.error or not _is_instance_norm(code, call):
        return
    holder, seen = code.parent(call), code.seen(call)
    is_attribute = isinstance(holder, ast.Assign) and isinstance(holder.targets[0], ast.Attribute)
    if seen and seen.called_with and not is_attribute and not _is_wrapped(holder) and not _is_wrapped(call):
        edit = Replace(call, "{f}({layer})", f=Helper("size_constants", "_with_constant_channels"), layer=call)
        yield Report(call, _MESSAGE, assumed(_TITLE, _ASSUMES, edit))


def _is_instance_norm(code: Code, node: ast.expr) -> bool:
    seen = code.seen(node)
    return bool(seen and "module" in seen.types and any(name.endswith("._InstanceNorm") for name in seen.classes))


def _is_wrapped(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and "_constant_channels" in (last_name(node.func) or "")
