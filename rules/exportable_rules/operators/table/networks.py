"""Norms, attention, embeddings and losses."""

from exportable_rules.operators.swapping.swap import Swap


def _loss(operator: str, parameters: str, each: str, serves: str = "", **rest: str) -> list[Swap]:
    """An entry for each way to reduce. The deprecated arguments must be absent."""
    needs = [serves] * bool(serves) + [f"{name} is None" for name in ("size_average", "reduce") if name in parameters]
    return [
        Swap(operator, parameters, f"({each}){method}", " and ".join([f"reduction == {name!r}", *needs]), **rest)  # type: ignore[arg-type]
        for name, method in (("mean", ".mean()"), ("sum", ".sum()"), ("none", ""))
    ]


_REDUCE = "size_average=None, reduce=None, reduction='mean'"
_GAP = "(input - target).abs()"

SWAPS = [
    Swap(
        "F.rms_norm rms_norm",
        "input, normalized_shape, weight=None, eps=None",
        "swapped_layers._rms_norm(input, len(normalized_shape), weight=weight, eps=eps)",
    ),
    Swap("nn.RMSNorm", "*args, **options", "swapped_layers._RMSNorm", word="nn.RMSNorm"),
    Swap(
        "F.scaled_dot_product_attention",
        "query, key, value, *args, enable_gqa, **options",
        "same(key=placing._for_each_head(key, query), value=placing._for_each_head(value, query), enable_gqa=False)",
        when="enable_gqa",
        case="with `enable_gqa=True`",
        fails="torchscript",
    ),
    Swap(
        "F.scaled_dot_product_attention",
        "query, key, value, *args, **options",
        "same(query=query.unsqueeze(0), key=key.unsqueeze(0), value=value.unsqueeze(0))[0]",
        when="query.dim() == 3",
        case="with three axes",
        fails="dynamo",
    ),
    Swap(
        "F.rrelu rrelu",
        "input, lower=0.125, upper=1 / 3, training=False, inplace=False",
        "F.leaky_relu(input, (lower + upper) / 2, inplace=inplace)",
        serves="not training",
    ),
    Swap(
        "F.embedding",
        "input, weight, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, sparse=False",
        "F.embedding(input, statistics._renorm(weight, norm_type, 0, max_norm))",
        when="max_norm is not None",
        case="with `max_norm`",
        wrong="torchscript",
        assumes="nothing else reads the weights, which torch also rescales in place",
    ),
    Swap(
        "F.embedding",
        "input, weight, padding_idx, **options",
        "same(padding_idx=None)",
        needed="padding_idx < 0",
        case="with a negative `padding_idx`",
        fails="torchscript",
    ),
    *_loss("F.l1_loss", f"input, target, {_REDUCE}", _GAP),
    *_loss(
        "F.smooth_l1_loss",
        f"input, target, {_REDUCE}, beta=1.0",
        f"torch.where({_GAP} < beta, (input - target) ** 2 / (2 * beta), {_GAP} - beta / 2)",
    ),
    *_loss(
        "F.huber_loss",
        "input, target, reduction='mean', delta=1.0",
        f"torch.where({_GAP} < delta, (input - target) ** 2 / 2, delta * ({_GAP} - delta / 2))",
    ),
    *_loss(
        "F.binary_cross_entropy",
        f"input, target, weight=None, {_REDUCE}",
        "(1 if weight is None else weight) "
        "* ((target - 1) * (1 - input).log().clamp(min=-100) - target * input.log().clamp(min=-100))",
    ),
    *_loss("F.soft_margin_loss", f"input, target, {_REDUCE}", "F.softplus(-target * input)"),
    *_loss(
        "F.margin_ranking_loss",
        f"input1, input2, target, margin=0, {_REDUCE}",
        "(margin - target * (input1 - input2)).clamp(min=0)",
    ),
    *_loss(
        "F.hinge_embedding_loss",
        f"input, target, margin=1.0, {_REDUCE}",
        "(margin - input).clamp(min=0).masked_fill(target == 1, 0) + input.masked_fill(target == -1, 0)",
    ),
    *_loss(
        "F.cosine_embedding_loss",
        f"input1, input2, target, margin=0, {_REDUCE}",
        "losses._cosine_embedding(input1, input2, target, margin)",
    ),
    *_loss(
        "F.triplet_margin_loss",
        f"anchor, positive, negative, margin=1.0, p=2, eps=1e-06, swap=False, {_REDUCE}",
        "losses._triplet_margin(anchor, positive, negative, margin, p, eps, swap)",
    ),
    *_loss(
        "F.poisson_nll_loss",
        "input, target, log_input=True, full=False, size_average=None, eps=1e-08, reduce=None, reduction='mean'",
        "losses._poisson_nll(input, target, log_input, full, eps)",
    ),
    *_loss(
        "F.multi_margin_loss",
        f"input, target, p=1, margin=1.0, weight=None, {_REDUCE}",
        "losses._multi_margin(input, target, p, margin, weight)",
    ),
    *_loss(
        "F.cross_entropy",
        "input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'",
        "losses._soft_cross_entropy(input, target, weight=weight)",
        when="len(shape(input)) == len(shape(target)) and target.is_floating_point()",
        case="with probabilities as the target",
        fails="torchscript dynamo",
    ),
    *(Swap(f"nn.{name}Loss", "*args, **options", f"losses._{name}Loss") for name in ("L1", "SmoothL1", "Huber", "BCE")),
]
