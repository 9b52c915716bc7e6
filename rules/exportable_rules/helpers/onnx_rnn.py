"""Recurrent layers as the operators of ONNX, which take any length and each sequence's own."""
# mypy: disable-error-code="attr-defined, no-untyped-call, var-annotated"

from typing import Any

import torch


def _dynamo_onnx_export() -> bool:
    """Whether the dynamo exporter to ONNX is recording this call."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    return torch.onnx.is_in_onnx_export() and not torch.jit.is_tracing()


def _onnx_rnn(rnn: Any, x: torch.Tensor, state: Any, lengths: Any, batch_first: bool) -> Any:
    """Record an LSTM, GRU or RNN as ONNX's own operator, for the dynamo exporter alone."""
    op, ways, size = rnn.mode.split("_")[0], 2 if rnn.bidirectional else 1, rnn.hidden_size
    gates = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2], "RNN": [0]}[op]  # in ONNX's order
    extra: Any = {"GRU": {"linear_before_reset": 1}, "RNN_RELU": {"activations": ["Relu"] * ways}}.get(rnn.mode, {})
    options = dict(extra, hidden_size=size, direction="bidirectional" if ways == 2 else "forward")
    x = x.transpose(0, 1) if batch_first else x
    states, last = [] if state is None else [state] if torch.is_tensor(state) else state, []
    shapes = [(x.size(0), ways, x.size(1), size)] + [(ways, x.size(1), size)] * (2 if op == "LSTM" else 1)
    for i in range(0, rnn.num_layers * ways, ways):
        weights = [torch.stack(each) for each in zip(*rnn.all_weights[i : i + ways])]
        w, r, *b = [each.unflatten(1, (len(gates), size))[:, gates].flatten(1, 2) for each in weights]
        inputs = [x, w, r, torch.cat(b, 1) if b else None, lengths] + [each[i : i + ways] for each in states]
        y, *h = torch.onnx.ops.symbolic_multi_out(op, inputs, options, dtypes=[x.dtype] * len(shapes), shapes=shapes)
        x, last = y.transpose(1, 2).flatten(2), [*last, h]
    state = tuple(torch.cat(each) for each in zip(*last))
    return x.transpose(0, 1) if batch_first else x, state if op == "LSTM" else state[0]


def _unbatched_onnx_rnn(rnn: Any, x: torch.Tensor, state: Any) -> Any:
    """Record a recurrent layer as ONNX's own operator, for one sequence that has no batch axis."""
    if state is not None:
        state = state.unsqueeze(1) if torch.is_tensor(state) else [each.unsqueeze(1) for each in state]
    y, state = _onnx_rnn(rnn, x.unsqueeze(1), state, None, False)
    return y.squeeze(1), state.squeeze(1) if torch.is_tensor(state) else tuple(each.squeeze(1) for each in state)
