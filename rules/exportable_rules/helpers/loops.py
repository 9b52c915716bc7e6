"""Loops that stay loops in the graph, and the parts of batched loops that take more than an expression."""

from typing import Any, Optional, Tuple

import torch


def _scan(step: Any, state: Any, rows: Any, *shared: Any) -> Any:
    """One Scan of `step(*state, *row, *shared)`: the last state, then its other results stacked."""
    from torch._higher_order_ops.scan import scan

    def body(state: Any, row: Any) -> Any:  # scan takes no result that shares memory, or has another layout
        results = [t.clone(memory_format=torch.contiguous_format) for t in step(*state[1:], *row, *shared)]
        return [state[0].clone()] + results[: len(state) - 1], results[len(state) - 1 :]

    # It can neither save a dynamic size for gradients, nor follow the strides of a slice.
    state, rows = ([t.detach().clone(memory_format=torch.contiguous_format) for t in each] for each in (state, rows))
    shared = tuple(t.detach() if torch.is_tensor(t) else t for t in shared)
    with torch.no_grad():
        state, stacked = scan(body, [torch.zeros(1)] + state, rows)
    return state[1:] + stacked


def _trace_loop(step: Any, state: Any, rows: Any, *shared: Any) -> Any:
    """One Loop of `step(*state, *row, *shared)`: the last state, then its other results stacked."""
    # The step is traced once, apart from the model, and a scripted loop calls it. All that it reads must be passed in.
    layers = [each for each in (getattr(step, "__self__", None), *shared) if isinstance(each, torch.nn.Module)]
    weights = [t for layer in layers for t in (*layer.parameters(), *layer.buffers())]
    held = tuple({id(t): t for t in (*shared, *weights, *rows) if torch.is_tensor(t)}.values())
    turns, first = torch.arange(rows[0].shape[0]), tuple(t.clone() for t in state)
    State, Held = Tuple[(torch.Tensor,) * len(first)], Tuple[(torch.Tensor,) * len(held)]

    def turn(at: Any, state: Any, first: Any, held: Any) -> Any:  # view_as tells the exporter the state's shape
        results = step(*[t.view_as(like) for t, like in zip(state, first)], *[t[at] for t in rows], *shared)
        return tuple(results[: len(first)]), [*results[len(first) :], at]

    def loop(turns: torch.Tensor, first: State, held: Held, which: int):  # type: ignore
        state, held, given = torch.jit.annotate(State, first), torch.jit.annotate(Held, held), []
        for at in range(turns.size(0)):
            state, results = traced(turns[at], state, first, held)
            given.append(results[which])
        return state, torch.stack(given)

    tracer = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        example = (torch.tensor(0), tuple(t.clone() for t in first), first, held)
        traced = torch.jit._trace.trace(turn, example, check_trace=False, strict=False)  # 2.16 has no jit.trace
        runs = range(len(traced(*example)[1]))
    finally:
        torch._C._set_tracing_state(tracer)  # type: ignore[attr-defined]
    lasts, stacked = zip(*[torch.jit._script.script(loop)(turns, first, held, which) for which in runs])
    return [*lasts[0], *stacked[:-1]]


def _split_first(x: torch.Tensor, count: int) -> torch.Tensor:
    """`x.unflatten(0, (count, -1))`, in which the TorchScript exporter would freeze the other sizes."""
    return x.reshape([count, -1] + list(x.shape[1:]))


def _repeat_and_pad(
    rows: torch.Tensor, counts: torch.Tensor, length: Optional[int] = None, value: float = 0.0
) -> torch.Tensor:
    """Each sample's rows repeated by their counts, and padded to `length` or to the longest."""
    ends = counts.cumsum(1)
    frames = torch.arange(ends.max()) if length is None else torch.arange(length)  # type: ignore[call-overload]
    owners = (frames.to(ends.device)[:, None] >= ends[:, None]).sum(2)
    rows = torch.cat([rows, torch.full_like(rows[:, :1], value)], 1)
    return rows[torch.arange(rows.shape[0], device=ends.device)[:, None], owners]
