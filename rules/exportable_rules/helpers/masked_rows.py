"""What attention gives a query that may attend to nothing."""

from typing import Optional

import torch


def _zero_masked_rows(output: torch.Tensor, mask: Optional[torch.Tensor]) -> torch.Tensor:
    """Attention's output, with the zeros that torch gives a query whose keys are all masked."""
    if mask is None:
        return output
    allowed = mask if mask.dtype == torch.bool else mask != float("-inf")
    return output.masked_fill(~allowed.any(-1, keepdim=True), 0)
