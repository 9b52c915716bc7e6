"""Norms, attention, embeddings and losses."""

from typing import Any

from exportable_rules.operators.swapping.swap import Swap


def _loss(operator: str, parameters: str, each: str, serves: str = "", **rest: str) -> list[Swap]:
    """An entry for each way to reduce. The deprecated arguments must be absent."""
    needs = [serves] if serves else []
    needs += [f"{name} is None" for name in ("size_average", "reduce") if name in parameters]
    return [
        Swap(operator, parameters, f"({each}){method}", " and ".join([f"reduction == {name!r}", *needs]), **rest)  # type: ignore[arg-type]
        for name, method in (("mean", ".mean()"), ("sum", ".sum()"), ("none", ""))
    ]


_REDUCE = "size_average=None, reduce=None, reduction='mean'"
_RUNNING = "running_mean=None, running_var=None, weight=None, bias=None"
_NOT_UPDATED = "nothing reads the running statistics, which torch also updates"
_UPDATES_BATCH: dict[str, Any] = {
    "needed": "tensor(running_mean)",
    "case": "with `training=True` and running statistics",
    "wrong": "dynamo",
}
_DYNAMIC_CHANNELS: dict[str, Any] = {
    "needed": "length(input, 1) == math.inf",
    "case": "with dynamic channels",
    "fails": "torchscript",
}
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
        "F.grouped_mm _grouped_mm",
        "mat_a, mat_b, offs",
        "products._grouped_product(mat_a, mat_b, offs)",
        serves="mat_a.dim() == 2 and mat_b.dim() == 3",
        fails="torchscript dynamo",
        cost="multiplies each row by every group's matrix",
    ),
    Swap(
        "F.rrelu rrelu",
        "input, lower=0.125, upper=1 / 3, training=False, inplace=False",
        "F.leaky_relu(input, (lower + upper) / 2, inplace=inplace)",
        serves="not training",
    ),
    Swap("nn.RReLU", "*args, **options", "swapped_layers._RReLU", fails="dynamo"),
    Swap(
        "F.dropout",
        "input, p=0.5, training=True, inplace=False",
        "input * 0",
        when="p == 1 and training",
        serves="not inplace",
        case="of everything",
        fails="torchscript dynamo",
    ),
    *(
        Swap(
            "F.batch_norm",
            f"input, {_RUNNING}, training=False, momentum=0.1, eps=1e-05",
            "statistics._by_own_statistics(input, True, weight=weight, bias=bias, eps=eps)",
            when="training",
            assumes=_NOT_UPDATED,
            **case,
        )
        for case in (_UPDATES_BATCH, _DYNAMIC_CHANNELS)
    ),
    Swap(
        "F.instance_norm",
        f"input, {_RUNNING}, use_input_stats=True, momentum=0.1, eps=1e-05",
        "F.batch_norm(input, running_mean, running_var, weight, bias, eps=eps)",
        when="not use_input_stats",
        needed="length(input, 0) == math.inf",
        case="with running statistics and a dynamic batch",
        fails="torchscript",
    ),
    *(
        Swap(
            f"nn.InstanceNorm{axes}d",
            "num_features, eps=1e-05, momentum=0.1, affine=False, track_running_stats=False, *args, **options",
            f"swapped_layers._InstanceNorm{axes}d",
            when="track_running_stats",
            case="with running statistics and a dynamic batch",
            fails="torchscript",
            word="track_running_stats",
        )
        for axes in (1, 2, 3)
    ),
    Swap(
        "F.instance_norm",
        f"input, {_RUNNING}, use_input_stats=True, momentum=0.1, eps=1e-05",
        "statistics._by_own_statistics(input, False, weight=weight, bias=bias, eps=eps)",
        when="use_input_stats",
        needed="length(input, 1) == math.inf or tensor(running_mean) and length(input, 0) == math.inf",
        case="with dynamic channels, or with running statistics and a dynamic batch",
        fails="torchscript",
        assumes=_NOT_UPDATED,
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
    *_loss("F.multilabel_margin_loss", f"input, target, {_REDUCE}", "losses._multilabel_margin(input, target)"),
    *_loss(
        "F.gaussian_nll_loss",
        "input, target, var, full=False, eps=1e-06, reduction='mean'",
        "losses._gaussian_nll(input, target, var, full, eps)",
        fails="dynamo",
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
