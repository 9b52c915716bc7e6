"""Keeping a packed output in a TorchScript graph."""

from typing import Any

import torch


def _keeping_output(result: Any) -> Any:
    """A recurrent layer's result, with a state that adds up none of its packed output: unused, that stops an export."""
    output, state = result
    zero = torch.nn.utils.rnn.pad_packed_sequence(output)[0][:0].sum()
    return output, tuple(each + zero for each in state) if isinstance(state, tuple) else state + zero
