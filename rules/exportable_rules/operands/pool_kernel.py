import ast

from exportable.authoring import (
    Code,
    Fix,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    during_export,
    safe,
)
from exportable.facts.dependence import Evidence, evidence
from exportable.facts.export_paths import is_kept_original
from exportable.syntax.nodes import bind, integer
from exportable_rules.operands.export_path import by_helper, in_order, reduced

rule = Rule("pool-kernel", Harm.FAILS)

_FUNCTIONS = {f"{mode}_pool{axes}d": (mode, axes) for mode in ("avg", "max") for axes in (1, 2, 3)}
_LAYERS = {f"{mode.title()}Pool{axes}d": (mode, axes) for mode, axes in _FUNCTIONS.values()}
_WINDOW = ("kernel_size", "stride", "padding")
_PLAIN, _GENERAL = Helper("pooling", "_plain_pool"), Helper("pooling", "_window_pool")
_REDUCTIONS = {"avg": "mean", "max": "amax"}
_REDUCE = "Reduce over the axes"
_MESSAGE = "ONNX pools only with a constant kernel, and this one comes from a size"
_TITLE, _ASSUMES = "Gather the windows in the graph", "the kernel is dynamic"
_NEUTRAL = {"ceil_mode": False, "return_indices": False, "count_include_pad": True, "dilation": 1}


@rule.on_call(*_FUNCTIONS)
def function(call: ast.Call, code: Code) -> Reports:
    name = (code.qualified(call.func) or "").rpartition(".")[2]
    if code.is_torch_call(call, *_FUNCTIONS) and name and (given := bind(call, ("input", *_WINDOW))):
        yield from _report(code, call, given, *_FUNCTIONS[name])


@rule.on_call("lp_pool1d", "lp_pool2d", "lp_pool3d")
def power_average(call: ast.Call, code: Code) -> Reports:
    name = code.qualified(call.func) or ""
    given = bind(call, ("input", "norm_type", "kernel_size", "stride")) or {}
    if not name.startswith("torch.") or not (strength := evidence(code, *map(given.get, _WINDOW))):
        return
    if "ceil_mode" in given or code.scripted(call) or not code.is_pure(given["norm_type"]):
        yield Report(call, _MESSAGE, advice="sum the powers over the axes instead", hint=strength.hint)
        return
    text = '{f}({x} ** {p}, {axes}, "sum", {window}) ** (1.0 / {p})'
    window = in_order(given, kernel_size="", stride="")
    edit = Replace(call, text, f=_PLAIN, x=given["input"], p=given["norm_type"], axes=name[-2], window=window)
    yield Report(call, _MESSAGE, assumed(_TITLE, _ASSUMES, edit), hint=strength.hint)


@rule.on_call(*_LAYERS)
def layer_built_in_forward(call: ast.Call, code: Code) -> Reports:
    name = (code.qualified(call.func) or "").removeprefix("torch.nn.")
    if name not in _LAYERS or (given := bind(call, _WINDOW)) is None:
        return
    use = code.parent(call)
    if isinstance(use, ast.Assign) and isinstance(target := use.targets[0], ast.Name):
        reads = code.uses(target)
        is_current = (
            len(reads) == 1
            and code.definition(reads[0])
            and all(code.unchanged(part, reads[0]) for part in given.values())
        )
        use = code.parent(reads[0]) if is_current else None
    if isinstance(use, ast.Call) and len(use.args) == 1 and code.origin(use.func) is call:
        yield from _report(code, use, {"input": use.args[0], **given}, *_LAYERS[name])
    else:
        yield from _report(code, call, given, *_LAYERS[name])


def _report(code: Code, call: ast.Call, given: dict[str, ast.expr], mode: str, axes: int) -> Reports:
    strength = evidence(code, *map(given.get, _WINDOW))
    if not strength or "kernel_size" not in given or is_kept_original(code, call):
        return
    # No guard is true in scripted code, and no other spelling is the same for every type and gradient.
    fix = None if code.scripted(call) else _fix(code, call, given, mode, axes)
    advice = None if fix else "use adaptive pooling, or a kernel that does not depend on the input's size"
    is_hint = strength is not Evidence.SEEN and not (fix and fix.safe) and strength.hint
    yield Report(call, _MESSAGE, fix, advice, is_hint)


def _fix(code: Code, call: ast.Call, given: dict[str, ast.expr], mode: str, axes: int) -> Fix | None:
    padded = "padding" in given and code.value(given["padding"]).constant != 0
    options = {name: code.value(node).constant for name, node in given.items() if name not in ("input", *_WINDOW)}
    if not padded:
        options.pop("count_include_pad", None)
    ceil_mode = options.get("ceil_mode") is True and options.pop("ceil_mode")
    if "input" not in given or any(name not in _NEUTRAL or _NEUTRAL[name] != value for name, value in options.items()):
        return None
    x, reduction = given["input"], _REDUCTIONS[mode]
    # F.avg_pool2d(x, x.shape[2:])   ->   x.mean((-2, -1), keepdim=True)
    if not padded and (whole := _whole_axes(code, given, axes)):
        return _reduced(call, x, reduction, whole)
    # F.max_pool2d(x, h // 2)   ->   _plain_pool(x, 2, "amax", h // 2)
    if not padded and not ceil_mode:
        window = in_order(given, kernel_size="", stride="")
        return by_helper(call, _PLAIN, x, axes, f'"{reduction}"', *window, title=_TITLE, assumes=_ASSUMES)
    window = in_order(given, kernel_size="", stride="None", padding="0", **({"ceil_mode": ""} if ceil_mode else {}))
    return by_helper(call, _GENERAL, x, axes, f'"{mode}"', *window, title=_TITLE, assumes=_ASSUMES)


def _reduced(call: ast.Call, x: ast.expr, reduction: str, axes: list[int]) -> Fix:
    """Quantized tensors and integers can be pooled, and not reduced alike. So the pool stays outside export."""
    new = reduced(x, reduction, axes)
    return safe(_REDUCE, during_export(Replace(call, new), Template("not {x}.is_quantized", x=x)))


def _whole_axes(code: Code, given: dict[str, ast.expr], axes: int) -> list[int]:
    """The axes that the kernel is proven to span, if it leaves the others as they are."""
    x, kernel = given["input"], given["kernel_size"]
    if not all(code.is_pure(given[name]) for name in ("input", *_WINDOW) if name in given):
        return []
    origin = code.origin(kernel)
    if isinstance(origin, ast.Subscript) and isinstance(cut := origin.slice, ast.Slice) and not (cut.upper or cut.step):
        shape = code.value(origin.value).size_of
        spans_all = integer(cut.lower) in (2, -axes) and shape is not None and code.same_value(shape[0], x)
        return list(range(-axes, 0)) if spans_all else []
    value = code.value(kernel)
    items = value.items or [value]
    whole = [
        axis
        for axis, item in enumerate(items, -axes)
        if (size := item.size_of) and size[1] in (axis, axis + axes + 2) and code.same_value(size[0], x)
    ]
    keeps_all = "stride" not in given or code.value(given["stride"]).constant in (1, (1,) * axes)
    kept = sum(item.constant == 1 for item in items) if keeps_all else 0
    return whole if len(whole) + kept == len(items) == axes else []
