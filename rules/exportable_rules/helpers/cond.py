"""A branch that stays in the graph, with only one arm run."""

from typing import Any

import torch


def _cond(test: Any, if_true: Any, if_false: Any, inputs: Any) -> Any:
    """`(if_true if test else if_false)(*inputs)`, which the dynamo exporter records with both arms."""
    is_exporting = getattr(getattr(torch, "compiler", None), "is_exporting", None)
    if is_exporting is None or not is_exporting() or isinstance(test, bool):
        return if_true(*inputs) if test else if_false(*inputs)

    def copied(value: Any) -> Any:  # torch.cond takes no arm that returns its input, or another layout
        if isinstance(value, (tuple, list)):
            return type(value)([copied(item) for item in value])
        return value.clone(memory_format=torch.contiguous_format)

    return torch.cond(test, lambda: copied(if_true(*inputs)), lambda: copied(if_false(*inputs)), ())
