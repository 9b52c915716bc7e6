import ast

from exportable.authoring import (
    TORCHSCRIPT,
    After,
    Code,
    Edit,
    Failure,
    Fresh,
    Harm,
    Helper,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    always,
    assumed,
)
from exportable.facts.branches.speculation import is_selection
from exportable.facts.dependence import Evidence, evidence
from exportable.facts.sizes.traced import is_fixed_size
from exportable.facts.sizes.unit_axes import is_channel_axis
from exportable.syntax.nodes import called, last_name, statements, walk

rule = Rule("size-as-constant", Harm.FAILS)

_EACH_RANK = """avg_pool max_pool lp_pool
    adaptive_avg_pool adaptive_max_pool AvgPool MaxPool AdaptiveAvgPool AdaptiveMaxPool"""
_WITH_OWN_RULE = {"roll", "unfold", "layer_norm", "interpolate"} | {
    f"{name}{n}d" for name in _EACH_RANK.split() for n in (1, 2, 3)
}
_WITHOUT_CURE = {
    *("fold", "Unfold", "Fold", "pixel_shuffle", "pixel_unshuffle", "PixelShuffle", "PixelUnshuffle"),
    *("group_norm", "chunk", "local_response_norm", "LayerNorm", "Upsample"),
    *(f"{name}{n}d" for name in ("conv", "conv_transpose") for n in (1, 2, 3)),
}
_MAY_BE_DYNAMIC = {
    "interpolate": (1, "size"),
    "Upsample": (0, "size"),
    "fold": (1, "output_size"),
    "Fold": (0, "output_size"),
}
_HELPER = Helper("size_constants", "_constant")


@rule.on_call(*_WITH_OWN_RULE, *_WITHOUT_CURE)
def operator(call: ast.Call, code: Code) -> Reports:
    qualified = code.qualified(call.func) or ""
    name = qualified.rpartition(".")[2] or last_name(call.func) or ""
    if not (qualified.startswith("torch.") or code.is_torch_call(call, "roll", "chunk")):
        return
    for argument in _constants(call, name):
        if code.failed() and (edits := _pinned(code, argument)):
            message = f"`{name}` needs a constant here, and a size is none even if it never changes"
            fix = assumed("Make it a constant", f"`{code.text(argument)}` is the same for every input", *edits)
            yield Report(argument, message, fix, exporters=TORCHSCRIPT)
        elif name in _WITHOUT_CURE and (strength := evidence(code, argument)):
            advice = "use a value that does not depend on the input, or export with that axis fixed"
            message = f"`{name}` needs a constant here, and this comes from a size"
            yield Report(argument, message, advice=advice, hint=strength is not Evidence.SEEN)


@rule.on(ast.FunctionDef, watched=True)
def fixed_sizes(function: ast.FunctionDef, code: Code) -> Reports:
    """However a size travels to the operator, it can be made a constant where it is read."""
    body = [node for node in statements(function.body) if code.ran(node)]
    if not (code.failed(Failure.NEEDS_CONSTANT) and any(map(code.blamed, body))) or code.scripted(function):
        return
    reads = [node for node in walk(*function.body) if isinstance(node, ast.expr) and _is_size_read(code, node)]
    edits: list[Edit] = [always(Replace(node, "{f}({size})", f=_HELPER, size=node)) for node in reads]
    for statement in body:
        # b, c, h, w = x.shape   ->   c = _constant(c)
        for name in _unpacked_sizes(code, statement):
            edits.append(always(After(statement, "{name} = {f}({name})", f=_HELPER, name=name.id)))
    if edits:
        fix = assumed(
            "Make the fixed sizes constants", "these numbers of channels are the same for every input", *edits
        )
        message = "an operator needs a constant, and may get it from a size that this function reads"
        yield Report(function, message, fix, hint=True, exporters=TORCHSCRIPT, last_resort=True)


def _is_size_read(code: Code, node: ast.expr) -> bool:
    """`x.size(1)` or `x.shape[1]`, where the run showed one value and nothing makes it a constant yet."""
    is_read = called(node) == "size" or (isinstance(node, ast.Subscript) and code.value(node.value).kind is Kind.SHAPE)
    seen = code.seen(node) if is_read else None
    return bool(seen and seen.types == {"int"} and _may_be_pinned(code, node))


def _unpacked_sizes(code: Code, statement: ast.stmt) -> list[ast.Name]:
    """The variables that a shape is unpacked into, that are read, and that never changed."""
    if not (isinstance(statement, ast.Assign) and code.value(statement.value).kind is Kind.SHAPE):
        return []
    names = [each for each in getattr(statement.targets[0], "elts", ()) if isinstance(each, ast.Name)]
    uses = {name: [use for use in code.uses(name) if code.seen(use)] for name in names}
    return [name for name, reads in uses.items() if reads and all(_may_be_pinned(code, read) for read in reads)]


def _may_be_pinned(code: Code, size: ast.expr) -> bool:
    """Whether it is a weight's size or a number of channels, and no constant yet.

    Any other size may change though no probe changed it, as the count of a mask's items does.
    """
    tensor, axis = code.value(size).size_of or (None, None)
    is_pinned = called(code.parent(size)).rstrip("_0123456789") == _HELPER.name
    if tensor is None or axis is None or is_pinned or not is_fixed_size(code, size):
        return False
    is_channels = axis != 0 and is_channel_axis(code, tensor, axis) and not is_selection(code, tensor)
    return is_channels or code.value(tensor).weight


def _constants(call: ast.Call, name: str) -> list[ast.expr]:
    """The arguments that the operator takes only as constants. A convolution's groups are `dynamic-kernel`'s."""
    position, keyword = (6, "groups") if name.startswith("conv") else _MAY_BE_DYNAMIC.get(name, (None, None))
    positional = [argument for index, argument in enumerate(call.args) if index != position]
    return positional + [each.value for each in call.keywords if each.arg not in (None, keyword)]


def _pinned(code: Code, node: ast.expr) -> list[Replace]:
    if isinstance(node, (ast.Tuple, ast.List)):
        return [] if evidence(code, node) else [edit for item in node.elts for edit in _pinned(code, item)]
    seen = code.seen(node)
    if not seen or not is_fixed_size(code, node):
        return []
    if seen.types == {"int"}:
        return [always(Replace(node, "{f}({size})", f=_HELPER, size=node))]
    if seen.types == {"float"}:
        return [Replace(node, "float({size})", size=node)]
    if seen.types <= {"shape", "sequence"} and all(
        type(n) is int for sizes in seen.values if isinstance(sizes, (tuple, list)) for n in sizes
    ):
        return [Replace(node, "[{f}({n}) for {n} in {sizes}]", f=_HELPER, n=Fresh("n"), sizes=node)]
    return []
