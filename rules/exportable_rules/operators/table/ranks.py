"""Operators that take a sample with no batch axis in torch, and not in ONNX."""

from exportable_rules.operators.swapping.swap import Swap

_CASE = "with no batch axis"
_POOLS = ("F.max_pool", "F.avg_pool", "F.adaptive_avg_pool", "F.adaptive_max_pool", "F.lp_pool", "max_pool")
_BATCHED = "same(input=input.unsqueeze(0))[0]"

LAYER_RANKS = {
    f"{name}{axes}d": axes + 1
    for name in ("MaxPool", "AvgPool", "LPPool", "AdaptiveAvgPool", "AdaptiveMaxPool", "CircularPad", "InstanceNorm")
    for axes in (1, 2, 3)
} | dict.fromkeys(("Unfold", "PixelShuffle", "PixelUnshuffle"), 3)
"""The rank of one sample, for each layer that needs a batch of them."""


def _batched(operators: str, rank: int) -> Swap:
    return Swap(
        operators,
        "input, *args, return_indices=False, **options",
        _BATCHED,
        when=f"input.dim() == {rank}",
        serves="not return_indices",
        case=_CASE,
        fails="torchscript dynamo" if "unfold" in operators.lower() else "torchscript",
    )


SWAPS = [
    *(_batched(" ".join(f"{name}{axes}d" for name in _POOLS), axes + 1) for axes in (1, 2, 3)),
    _batched("F.unfold", 3),
    _batched("F.pixel_shuffle F.pixel_unshuffle pixel_shuffle pixel_unshuffle", 3),
    Swap(
        "F.pad",
        "input, pad, mode, value=None",
        _BATCHED,
        when="mode == 'circular' and input.dim() == len(pad) // 2 + 1",
        case=f"that is circular, {_CASE}",
        fails="torchscript",
    ),
    Swap(
        "F.nll_loss",
        "input, target, *args, **options",
        "same(input=input.unsqueeze(0), target=target.unsqueeze(0)).sum()",
        when="input.dim() == 1 and target.dim() == 0",
        case=_CASE,
        fails="torchscript",
    ),
    Swap(
        "F.cosine_similarity cosine_similarity",
        "x1, x2, dim=1, eps=1e-08",
        "(F.normalize(x1, dim=0, eps=eps) * F.normalize(x2, dim=0, eps=eps)).sum()",
        when="x1.dim() == 1 and x2.dim() == 1",
        case=_CASE,
        wrong="torchscript",
    ),
    Swap(
        "F.pairwise_distance pairwise_distance",
        "x1, x2, p=2.0, eps=1e-06, keepdim=False",
        "torch.linalg.vector_norm(x1 - x2 + eps, p, dim=-1, keepdim=keepdim)",
        when="x1.dim() == 1 and x2.dim() == 1",
        case=_CASE,
        wrong="torchscript",
    ),
]

LAYER_CALLS = [_batched(f"nn.{name}", rank) for name, rank in LAYER_RANKS.items()]
