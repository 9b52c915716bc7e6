"""Other published kernels, which repositories copy whole, each get a stand-in."""

import ast
import re
from typing import NamedTuple

from exportable.authoring import Code, Harm, Helper, Reports, Rule
from exportable.facts.extensions import kernels
from exportable.facts.extensions.kernels import Kernel, find_kernel
from exportable_rules.compiled.stand_ins import kernel_report

rule = Rule("published-kernel", Harm.FAILS)


class _Operator(NamedTuple):
    name: str
    kernel: re.Pattern[str]
    helper: Helper | None
    call: str
    """The helper's arguments, or with no helper the whole expression. A role with `=` may be missing."""
    roles: dict[str, str]
    """The usual spellings of each parameter."""
    ignored: str


_OPERATORS = [
    _Operator(
        "DCNv3",
        kernels.DCN_V3,
        Helper("dcn_v3", "_dcn_v3"),
        "{x}, {offset}, {mask}, ({kernel_h}, {stride_h}, {pad_h}, {dilation_h}), "
        "({kernel_w}, {stride_w}, {pad_w}, {dilation_w}), {groups}, {scale}, {centre=0}",
        {
            **{f"{name}_{side}": f"{name}_{side}" for name in ("kernel", "stride", "pad", "dilation") for side in "hw"},
            "x": "input|x",
            "offset": "offsets?",
            "mask": "masks?",
            "groups": "groups?",
            "scale": "offset_scale",
            "centre": "remove_center",
        },
        r"group_channels|im2col\w*",
    ),
    _Operator(
        "deformable ROI pooling",
        kernels.DEFORM_ROI_POOL,
        Helper("deform_roi_pool", "_deform_roi_pool"),
        "{x}, {rois}, {offset}, {scale}, {size}, {fixed}, {groups}, {parts}, {samples}, {spread}",
        {
            "x": "data|input|x|features?",
            "rois": "rois|bbox|boxes",
            "offset": "offsets?|trans",
            "scale": "spatial_scale",
            "size": "(out|output|pooled)_size",
            "fixed": "no_trans",
            "groups": "group_size",
            "parts": "part_size",
            "samples": "sample_per_part",
            "spread": "trans_std",
        },
        "out_channels|output_dim",
    ),
    _Operator(
        "FlowNet2's warp",
        kernels.RESAMPLE,
        Helper("resample", "_resample2d"),
        "{image}, {flow}, {kernel=1}, {bilinear=True}",
        {"image": "input1|image|img|x", "flow": "input2|flow", "kernel": "kernel_size", "bilinear": "bilinear"},
        "",
    ),
    # The kernel takes a degree, and always computes the Euclidean norm.
    _Operator(
        "FlowNet2's channel norm",
        kernels.CHANNEL_NORM,
        None,
        "({x} * {x}).sum(1, keepdim=True).sqrt()",
        {"x": "input1?|x"},
        "norm_deg",
    ),
]
_ROLE = re.compile(r"\{(\w+)(?:=(\w+))?\}")


@rule.on(ast.ClassDef, anywhere=("autograd",), precedence=0)
def check(cls: ast.ClassDef, code: Code) -> Reports:
    for operator in _OPERATORS:
        if kernel := find_kernel(cls, code, operator.kernel):
            yield from kernel_report(kernel, operator.name, operator.helper, _arguments(kernel, operator))


def _arguments(kernel: Kernel, operator: _Operator) -> list[str] | None:
    roles = kernel.roles(operator.roles, operator.ignored)
    if roles is None or any(name not in roles and not default for name, default in _ROLE.findall(operator.call)):
        return None
    # A parameter that is changed on its way to the kernel has no role, and must not be taken for absent.
    if any(
        re.fullmatch(operator.roles[role], name) for role in operator.roles.keys() - roles for name in kernel.parameters
    ):
        return None
    return _ROLE.sub(lambda role: roles.get(role[1], role[2]), operator.call).split(", ")
