import ast

from exportable.authoring import (
    Code,
    Edited,
    Fix,
    Harm,
    Helper,
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    assumed,
)
from exportable.facts.dependence import evidence
from exportable.facts.sizes.operations import without_float
from exportable.syntax.nodes import bind, blocks, called, contains
from exportable_rules.operands.export_path import by_helper, in_order

rule = Rule("dynamic-scale-factor", Harm.WRONG)

_PARAMETERS = ("input", "size", "scale_factor", "mode", "align_corners", "recompute_scale_factor", "antialias")
_SAMPLE = "Sample a grid during export"
_ASSUMES = "the factor gives the same output size in float32, in which the graph holds it"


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
    by_size = _by_size(code, call, given)
    first, *others = filter(None, (by_size, _sampled(code, call, given), _gathered(call, given)))
    # A run blames the line that works the factor out. Passing the size makes any other fix of that line needless.
    factor = code.origin(given["scale_factor"])
    place = factor if by_size and code.blamed(factor) and not code.blamed(call) else call
    yield Report(place, message, first, hint=strength.hint, fallbacks=others)


def _by_size(code: Code, call: ast.Call, given: dict[str, ast.expr]) -> Fix | None:
    """The fix for `scale_factor=wanted / x.shape[2]`, which passes `wanted` as the size."""
    x, factor = given["input"], code.origin(given["scale_factor"])
    if not (rank := code.value(x).likely_rank) or not code.unchanged(factor, call):
        return None
    factors = getattr(factor, "elts", [factor] * (rank - 2))
    sizes = [size for axis, each in enumerate(factors, 2) if (size := _wanted(code, each, x, axis, call))]
    if len(sizes) != rank - 2:
        return None
    options = {name: given[name] for name in ("mode", "align_corners") if name in given}
    keywords = "".join(f", {name}={{{name}}}" for name in options)
    text = f"{{f}}({{x}}, [{{sizes}}]{keywords})"
    new = Template(text, f=call.func, x=x, sizes=sizes, **options)
    statement, edit = code.statement(call), Replace(call, new)
    # zoom = (float(h) / side, float(w) / side), just before, is then not worked out at all.
    for earlier in code.before(statement)[-1:]:
        if contains(earlier, factor) and not blocks(statement) and _feeds_only(code, earlier, given["scale_factor"]):
            edit = Replace([earlier, statement], "{new}", new=Edited(statement, edit))
    return assumed("Pass the size during export", "the factor is this size over the input's own", edit)


def _feeds_only(code: Code, statement: ast.stmt, use: ast.expr) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name() as name]):
            return code.uses(name) == [use]
    return False


def _wanted(code: Code, factor: ast.expr, x: ast.expr, axis: int, call: ast.Call) -> ast.expr | None:
    quotient = code.origin(factor)
    if not (isinstance(quotient, ast.BinOp) and isinstance(quotient.op, ast.Div)):
        return None
    top, bottom = (without_float(code, side) for side in (quotient.left, quotient.right))
    if code.value(top).kind is not Kind.INT or not code.is_pure(top) or not code.unchanged(top, call):
        return None
    size, rank = code.value(bottom).size_of, code.value(x).likely_rank or 0
    is_own = size and size[1] in (axis, axis - rank) and code.same_value(size[0], x)
    tensor, divisor = code.seen(x), code.seen(bottom)
    was_own = tensor and tensor.sizes and divisor and divisor.values == (tensor.sizes[axis],)
    return top if is_own or was_own else None


def _sampled(code: Code, call: ast.Call, given: dict[str, ast.expr]) -> Fix | None:
    """GridSample needs opset 16, and TensorRT may misread its mode."""
    factor, mode = given["scale_factor"], given.get("mode")
    if mode is None or code.value(mode).constant not in ("bilinear", "bicubic"):
        return None
    flags = [given[name] for name in ("align_corners", "recompute_scale_factor") if name in given]
    if (code.opset or 0) < 16 or code.target.startswith("tensorrt") or any(_may_be(code, f, True) for f in flags):
        return None
    factors = Template("[{factor}] * 2", factor=factor) if code.value(factor).is_number else factor
    helper = Helper("scaled_resize", "_zoom")
    arguments: list[Hole] = [given["input"], factors, mode]
    if len(given) == len(arguments) and called(call) == "interpolate" and code.value(factor).proven:
        return assumed(_SAMPLE, _ASSUMES, always(Replace(call, "{f}({arguments})", f=helper, arguments=arguments)))
    return by_helper(call, helper, *arguments, title=_SAMPLE, assumes=_ASSUMES)


def _gathered(call: ast.Call, given: dict[str, ast.expr]) -> Fix:
    options = in_order(given, mode='"nearest"', align_corners="None", recompute_scale_factor="None")
    arguments = given["input"], given["scale_factor"], *options
    title = "Interpolate by the dynamic factor in the graph"
    return by_helper(call, Helper("scaled_resize", "_resize_by"), *arguments, title=title, assumes=_ASSUMES)


def _may_be(code: Code, node: ast.expr, wanted: object) -> bool:
    value = code.value(node)
    return wanted in value.seen.values if value.seen else value.constant in (None, wanted)
