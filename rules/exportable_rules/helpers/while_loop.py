"""A loop that stays in the graph by torch's own `while_loop`, which takes only plain bodies."""
# mypy: allow-untyped-defs, allow-untyped-calls

import torch


def _while_loop(turn, start, stop, state, shared):
    """`for i in range(start, stop): state = turn(i, *state, *shared)`, as one Loop where `stop` is dynamic."""
    if not isinstance(stop, torch.SymInt):
        for i in range(start, stop):
            state = turn(i, *state, *shared)
        return state

    def copies(values):  # torch.while_loop takes no turn that changes or returns its inputs
        return [x.detach().clone(memory_format=torch.contiguous_format) for x in values]

    def body(at, *values):
        i = at.item()
        torch._check(i >= 0)
        return [at + 1] + copies(turn(i, *copies(values), *shared))

    with torch.no_grad():
        return torch.while_loop(lambda at, *_: at < stop, body, [torch.full((), start)] + copies(state))[1:]
