"""Sequences of dynamic lengths, padded to the longest."""
# mypy: disable-error-code="attr-defined, no-untyped-call"

from typing import Any

import torch


def _pad_sequence(sequences: Any, batch_first: bool = False, padding_value: float = 0.0) -> torch.Tensor:
    """pad_sequence for export, where the lengths may be dynamic."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    longest = sequences[0].shape[0]
    for each in sequences[1:]:
        longest = (torch.maximum if torch.is_tensor(longest) else torch.sym_max)(longest, each.shape[0])
    blanks = [each.new_full((longest - each.shape[0], *each.shape[1:]), padding_value) for each in sequences]
    return torch.stack([torch.cat(pair) for pair in zip(sequences, blanks)], 0 if batch_first else 1)
