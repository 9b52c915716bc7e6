"""A batch axis for a layer that has no call of its own in the source."""
# mypy: disable-error-code="attr-defined"

from typing import Any, Tuple

import torch

from .guard import _exporting


def _add_batch_axis(layer: Any, inputs: Tuple[torch.Tensor]) -> Tuple[torch.Tensor]:
    """A forward pre-hook."""
    if not torch.jit.is_scripting() and _exporting():
        layer.was_unbatched = inputs[0].dim() == layer.sample_rank
        return (inputs[0].unsqueeze(0),) if layer.was_unbatched else inputs
    return inputs


def _remove_batch_axis(layer: Any, inputs: Tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
    """A forward hook."""
    if not torch.jit.is_scripting() and _exporting() and layer.was_unbatched:
        return output[0]
    return output


def _with_batch_axis(layer: Any, sample_rank: int) -> Any:
    """The same layer, which during export gives a batch axis to an input of this rank."""
    layer.sample_rank, layer.was_unbatched = sample_rank, False
    layer.register_forward_pre_hook(_add_batch_axis)
    layer.register_forward_hook(_remove_batch_axis)
    return layer
