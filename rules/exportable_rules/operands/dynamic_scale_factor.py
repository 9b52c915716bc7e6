import ast

from exportable.authoring import Code, Harm, Helper, Report, Reports, Rule
from exportable.facts.dependence import evidence
from exportable.syntax.nodes import bind
from exportable_rules.operands.export_path import during_export, in_order

rule = Rule("dynamic-scale-factor", Harm.WRONG)

_PARAMETERS = ("input", "size", "scale_factor", "mode", "align_corners", "recompute_scale_factor", "antialias")


@rule.on_call("interpolate", "upsample")
def interpolate(call: ast.Call, code: Code) -> Reports:
    given = bind(call, _PARAMETERS)
    if not given or not code.qualified(call.func) or not code.is_torch_call(call, "interpolate", "upsample"):
        return
    if "input" not in given or not (strength := evidence(code, given.get("scale_factor"))):
        return
    message = "`scale_factor` exports only as a constant, and this one comes from a size"
    smoothed = "antialias" in given and _may_be(code, given["antialias"], True)
    if smoothed or ("mode" in given and _may_be(code, given["mode"], "area")):
        yield Report(call, message, advice="pass the wanted `size` instead", hint=strength.hint)
        return
    options = in_order(given, mode='"nearest"', align_corners="None", recompute_scale_factor="None")
    fix = during_export(
        call,
        Helper("scaled_resize", "_resize_by"),
        given["input"],
        given["scale_factor"],
        *options,
        title="Interpolate by the dynamic factor in the graph",
        assumes="the factor gives the same output size in float32, in which the graph holds it",
    )
    yield Report(call, message, fix, hint=strength.hint)


def _may_be(code: Code, node: ast.expr, wanted: object) -> bool:
    value = code.value(node)
    return wanted in value.seen.values if value.seen else value.constant in (None, wanted)
