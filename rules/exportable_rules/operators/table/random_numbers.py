"""Draws from distributions. They follow the same law as torch's, but are other numbers, as in any graph."""

from exportable_rules.operators.swapping.swap import Swap
from exportable_rules.operators.table import edge_values

_UNIFORM = "torch.rand_like(input)"

SWAPS = [
    Swap("uniform", "input, low=0, to=1", f"low + (to - low) * {_UNIFORM}"),
    Swap("exponential", "input, lambd=1", f"-(1 - {_UNIFORM}).log() / lambd"),
    Swap("cauchy", "input, median=0, sigma=1", f"median + sigma * (math.pi * ({_UNIFORM} - 0.5)).tan()"),
    Swap("log_normal", "input, mean=1, std=2", "(mean + std * torch.randn_like(input)).exp()"),
    Swap("geometric", "input, p", f"((1 - {_UNIFORM}).log() / math.log(1 - p)).floor() + 1"),
    *(
        Swap(
            "randint_like",
            form,
            f"({span} * torch.rand_like(input.float())).floor().to(input.dtype)",
            fails="torchscript",
        )
        for form, span in (("input, high", "high"), ("input, low, high", "low + (high - low)"))
    ),
    Swap("randperm", "n, *, device=None", "torch.rand(n, device=device).argsort()"),
    Swap(
        "multinomial",
        "input, num_samples, replacement=False",
        f"(input / -{_UNIFORM}.clamp(min=1e-20).log()).topk(num_samples)[1]",
        when="not replacement",
        needed="num_samples > 1",
        case="without replacement",
        fails="torchscript",
    ),
    Swap(
        "F.gumbel_softmax",
        "logits, tau=1, hard=False, eps=1e-10, dim=-1",
        "losses._gumbel_softmax(logits, tau=tau, hard=hard, dim=dim)",
    ),
    *(
        Swap(
            "randint",
            f"{bounds}, size, *, {dtype}device=None",
            f"{low}({span} * torch.rand(size, device=device)).{whole}",
            when=when,
            needed=needed,
            case="with a size as its bound",
            fails="torchscript",
            assumes="the range holds fewer than 2**24 numbers",
        )
        for bounds, low, span, when, needed in (
            ("high", "", "high", "", "sized(high)"),
            ("low, high", "", "high", "low == 0", "sized(high)"),
            ("low, high", "low + ", "(high - low)", "", "sized(low) or sized(high)"),
        )
        for dtype, whole in (("", "long()"), ("dtype, ", "floor().to(dtype)"))
    ),
    Swap(
        "randint",
        "high, size, *, dtype=None, device=None",
        "torch.randint(0, high, size, dtype=dtype, device=device)",
        case="with no lower bound",
        fails="torchscript",
    ),
    Swap(
        "normal",
        "mean, std, size, *, dtype=None, layout=None, device=None",
        "mean + std * torch.randn(size, dtype=dtype, device=device)",
        case="with a size",
        wrong="torchscript",
    ),
    Swap(
        "F.rrelu rrelu",
        "input, lower=0.125, upper=1 / 3, training=False, inplace=False",
        f"torch.where(input > 0, input, input * (lower + (upper - lower) * {_UNIFORM}))",
        serves="training and not inplace",
    ),
    *(
        Swap(
            operator,
            "input, p=0.5, training=True, inplace=False",
            f"statistics._drop_channels(input, p, {axes})",
            when="training",
            serves="not inplace",
            case="with `training=True`",
            fails="torchscript",
        )
        for operator, axes in (("F.dropout2d", "2"), ("F.dropout3d", "2 if input.dim() == 5 else 1"))
    ),
    *edge_values.DRAWS,
]
