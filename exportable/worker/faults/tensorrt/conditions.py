"""The tests of the limits that take more than a line."""

from __future__ import annotations

from ...export.graph import subgraphs
from .nodes import Node

MOST_K = 3840


def pads(node: Node) -> list[int]:
    return list(node.get("pads") or node.constant(1))


def padded_axes(node: Node) -> set[int]:
    """Counted from the end, where the last is 1."""
    amounts = pads(node)
    rank = len(amounts) // 2
    return {rank - at % rank for at, amount in enumerate(amounts) if amount}


def pads_with_other_than_zeros(node: Node) -> bool:
    fill = node.constant(2) or [node.get("value", 0)]
    return node.get("mode", "constant") != "constant" or node.computes(2) or any(fill)


def pools_unevenly(node: Node) -> bool:
    amounts = node.get("pads", [])
    return any(end - start not in (0, 1) for start, end in zip(amounts, amounts[len(amounts) // 2 :]))


def has_uneven_pads(node: Node) -> bool:
    amounts = node.get("pads", [])
    return bool(amounts[: len(amounts) // 2] != amounts[len(amounts) // 2 :])


def branches_differ_in_rank(node: Node) -> bool:
    branches = list(subgraphs(node.proto))
    shapes = [[node.values.shape(output.name) for output in branch.output] for branch in branches]
    kinds = sorted([inner.op_type for inner in branch.node if inner.op_type != "Constant"] for branch in branches)
    differ = any(one is not None and other is not None and len(one) != len(other) for one, other in zip(*shapes))
    return node.computes(0) and (differ or kinds == [["Identity"], ["Squeeze"]])


def branches_do_not_broadcast(node: Node) -> bool:
    shapes = [[node.values.shape(output.name) or [] for output in branch.output] for branch in subgraphs(node.proto)]
    sizes = [{*pair} - {1, None} for one, other in zip(*shapes) if len(one) == len(other) for pair in zip(one, other)]
    return node.computes(0) and any(len(pair) > 1 for pair in sizes)


def _scales_at(node: Node) -> int:
    return 2 if node.proto.op_type == "Resize" and (node.values.graph.opset or 11) >= 11 else 1


def computes_scales(node: Node) -> bool:
    return not node.input(3) and node.computes(_scales_at(node))


def interpolates_outer_axes(node: Node) -> bool:
    inner = {"linear": 3, "cubic": 2}.get(node.get("mode"))
    scales = [] if node.get("axes") else node.constant(_scales_at(node))
    return inner is not None and any(scale != 1 for scale in scales[:-inner])


def transformation(node: Node) -> str:
    return str(node.get("coordinate_transformation_mode", "half_pixel")) if _scales_at(node) == 2 else "asymmetric"


def resizes_as_7_cannot(node: Node) -> bool:
    how, has_sizes = transformation(node), bool(node.input(3))
    if node.get("mode", "nearest") == "linear":
        return how == ("asymmetric" if has_sizes else "align_corners")
    is_floor = _scales_at(node) == 1 or node.get("nearest_mode") == "floor"
    is_known = how == "asymmetric" or (has_sizes and how == "align_corners")
    return node.get("mode", "nearest") == "nearest" and not (is_floor and is_known)


def has_diagonal(node: Node) -> bool:
    terms = node.get("equation").replace(" ", "").replace(".", "").partition("->")[0].split(",")
    return any(len(set(term)) < len(term) for term in terms)


def k_may_be_too_large(node: Node) -> bool:
    return node.computes(1) and (node.size(node.get("axis", -1)) or MOST_K + 1) > MOST_K


def may_split_unevenly(node: Node) -> bool:
    size = node.size(node.get("axis", 0))
    return bool(node.get("num_outputs")) and (size is None or size % node.get("num_outputs") != 0)


def takes_part_of_shape(node: Node) -> bool:
    return bool(node.get("start")) or node.get("end") not in (None, node.rank())


def makes_inner_uint8(node: Node) -> bool:
    inner = [name for name in node.proto.output if name not in node.values.outputs]
    return node.proto.op_type != "Constant" and "uint8" in map(node.values.type, inner)


def crossing_types(node: Node) -> set[str]:
    """The types that a node casts to, or reads from an input of the graph. The parser converts weights itself."""
    types = {node.values.type(name) for name in node.proto.input if name in node.values.inputs}
    return types | set(node.output_types() if node.proto.op_type == "Cast" else ())


def is_local_function(node: Node) -> bool:
    functions = node.values.graph.model.functions
    return any((one.domain, one.name) == (node.proto.domain, node.proto.op_type) for one in functions)


def has_too_many_axes(node: Node) -> bool:
    return any(len(node.values.shape(name) or ()) > 8 for name in node.proto.output)


def _stacks_outputs(loop: Node) -> bool:
    """Whether the graph uses a scan output of a Loop. Those follow the values that it carries."""
    carried = len(loop.proto.input) - 2
    return not loop.values.used.isdisjoint(filter(None, loop.proto.output[carried:]))


def _has_trip_count(loop: Node) -> bool:
    """An exporter gives the largest integer to a loop that only its condition ends."""
    return bool(loop.input(0)) and max(loop.constant(0), default=0) < 2**31 - 1


def _may_stop_early(loop: Node) -> bool:
    """Whether the body computes the condition, and does not just hand it on or give a constant."""
    body = loop.get("body")
    makers = {name: inner for inner in body.node for name in inner.output}
    name = body.output[0].name
    while name in makers and makers[name].op_type in ("Identity", "Cast"):
        name = makers[name].input[0]
    return bool(loop.input(1)) and name in makers and makers[name].op_type != "Constant"


def stacks_without_trip_count(loop: Node) -> bool:
    return _stacks_outputs(loop) and not _has_trip_count(loop)


def stacks_to_dynamic_length(loop: Node) -> bool:
    return _stacks_outputs(loop) and _has_trip_count(loop) and (loop.varies(0) or _may_stop_early(loop))


def carries_changing_shape(loop: Node) -> bool:
    """Whether a carried value is joined to something in each turn, or is declared with another shape at its end."""
    body = loop.get("body")
    makers = {name: inner for inner in body.node for name in inner.output}
    for start, end in zip(body.input[2:], body.output[1:]):
        maker = makers.get(end.name)
        if maker is not None and maker.op_type == "Concat" and len(maker.input) > 1 and start.name in maker.input:
            return True
        before, after = loop.values.shape(start.name), loop.values.shape(end.name)
        if before and after and any(len({*sizes} - {None}) > 1 for sizes in zip(before, after)):
            return True
    return False


def transforms_an_inner_axis(dft: Node) -> bool:
    """The last axis holds the real and imaginary parts, so the last that can be transformed is -2."""
    default = -2 if (dft.values.graph.opset or 0) >= 20 else 1
    axis, rank = (dft.constant(2) or [dft.get("axis", default)])[0], dft.rank()
    return rank is not None and axis not in (-2, rank - 2)


def misplaces_dft_length(dft: Node) -> bool:
    return bool(dft.input(1)) != bool(dft.get("inverse") and dft.get("onesided"))
