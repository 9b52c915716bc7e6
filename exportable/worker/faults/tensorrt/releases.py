"""The releases, and the operators and opsets that each imports."""

from __future__ import annotations

from typing import Tuple

Version = Tuple[int, int]

_MEANT_MINOR = {7: 2, 8: 6, 10: 1, 11: 0}
_LAST_KNOWN = ((10, 16), (11, 4))
"""Of each series that may get more releases."""
HIGHEST_OPSET = {(7, 2): 11, (8, 0): 13, (8, 4): 17, (10, 0): 20, (10, 6): 22, (10, 15): 24, (11, 0): 25}
"""From each release's docs/operators.md, and for 11 from NVIDIA's opset guide."""
IMPORTED_SINCE = {
    (7, 2): """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip
        Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace DequantizeLinear Div Dropout Elu Equal
        Erf Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater HardSigmoid
        Identity If InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax Loop MatMul Max MaxPool Mean Min Mul
        Neg Not Or PRelu Pad Pow QuantizeLinear RNN RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2
        ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape
        Resize Scan Selu Shape Sigmoid Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub
        Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where""",
    (8, 0): """Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression
        ReverseSequence""",
    (8, 2): "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign",
    (8, 4): "HardSwish Shrink Xor",
    (8, 5): "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu",
    (8, 6): "GroupNormalization IsInf LayerNormalization",
    (10, 0): "CastLike Gelu Hardmax Mish",
    (10, 1): "DeformConv",
    (10, 4): "BlackmanWindow HammingWindow HannWindow",
    (10, 5): "STFT",
    (10, 14): "Attention",
    (10, 15): "RMSNormalization RotaryEmbedding TensorScatter",
    (11, 0): "Swish",
    (11, 2): "DFT",
}
"""Up to 10.1 from the importers that each release registers, and from there on from the changelog."""


def version_of(target: str) -> Version | None:
    """The version of TensorRT that a target names. None for another runtime."""
    runtime, _, version = target.partition("-")
    if runtime != "tensorrt":
        return None
    major, _, minor = version.partition(".")
    return int(major), int(minor or _MEANT_MINOR.get(int(major), 0))


def known_release(version: Version) -> Version:
    """The release whose limits hold for a version: itself, or for a newer one the last known one before it."""
    for last in _LAST_KNOWN:
        if version[0] == last[0]:
            return min(version, last)
    return min(version, _LAST_KNOWN[-1])


def is_within(version: Version, span: str) -> bool:
    """`span` is such as `8.5`, `7.2 to 8.0` or `10.0 on`."""
    first, *rest = span.split()
    least, most = (version_of(f"tensorrt-{end}") if end != "on" else None for end in (first, [first, *rest][-1]))
    return (least or version) <= version <= (most or version)


def imported(version: Version) -> set[str]:
    return {name for since, names in IMPORTED_SINCE.items() if since <= version for name in names.split()}


def highest_opset(version: Version) -> int:
    return max(opset for since, opset in HIGHEST_OPSET.items() if since <= version)
