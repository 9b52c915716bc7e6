"""Branches and loops that stay in the graph, over functions that hold the user's own statements.

`torch.cond` and `torch.while_loop` compile those functions strictly. That refuses much Python, makes the export guard
false, and fails on a `torch.tensor(...)`. So they are traced like the rest of the model, and handed to the operators.
"""
# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs

from typing import Tuple

import torch
from torch.utils import _pytree


def _copies(values):
    """Tensors that share no memory and have one layout, as a subgraph needs."""
    layout = torch.contiguous_format
    return _pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(memory_format=layout), values)


def _tensors(values):
    """Copies of the values, with a tensor for each number."""
    numbers = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
    values = _pytree.tree_map_only(bool, lambda flag: torch.ones(()) == int(flag), values)
    return _copies(_pytree.tree_map_only(numbers, lambda number: torch.full((), number), values))


def _record(operator, functions, state, shared):
    """Gives the operator a subgraph for each function of `state`, and then all else that those read."""
    tracing, aten = torch.fx.experimental.proxy_tensor, torch.ops.aten
    given = {id(x): x for x in _pytree.tree_leaves(shared) if isinstance(x, (torch.Tensor, torch.SymInt))}.values()
    table = {aten.item.default: aten._local_scalar_dense.default}  # A subgraph cannot replay `item` itself.
    with torch.no_grad(), tracing.disable_proxy_modes_tracing():
        graphs = [torch._higher_order_ops.utils.reenter_make_fx(each, table)(*state, *given) for each in functions]
    held = []
    for graph in graphs:  # Weights and constants must be passed in, and must need no gradient.
        read = {node.target: getattr(graph, node.target) for node in graph.graph.find_nodes(op="get_attr")}
        vars(graph).update(_copies(read))
        held += [vars(graph)[name] for name in read if torch.is_tensor(read[name])]
    runs = [lambda *args, graph=graph: torch.fx.Interpreter(graph).run(*args) for graph in graphs]
    with torch.no_grad():
        results = operator(*runs, (*given, *held))
    for graph in tracing.get_proxy_mode().tracer.root.modules():  # type: ignore[union-attr]
        if isinstance(graph, torch.fx.GraphModule):  # Or else the exporter drops inner subgraphs at a `no_grad`.
            vars(graph).update(graph._modules)
    return results


def _branch(test, if_true, if_false, inputs, one_sided=False, inner=False):
    """`(if_true if test else if_false)(*inputs)`, as one If with both arms on dynamo."""
    if not torch._guards.detect_fake_mode() or not isinstance(test, (torch.Tensor, torch.SymBool)):
        return _tensors((if_true if test else if_false)(*_copies(inputs)))
    test, inputs, results = _tensors(test), _copies(inputs), []
    if inner:  # The exporter gives an If inside a Loop the wrong opset, unless it stands beside this idle Loop.
        (test,) = torch.ops.higher_order.while_loop(lambda x: x & ~x, lambda x: (~x,), (test,), ())

    def arm(function, other):
        values = _tensors(function(*_copies(inputs)))
        if one_sided:  # Zeros stand for what only the other arm sets.
            for at in [at for at, value in enumerate(values) if value is None]:
                values[at] = _pytree.tree_map_only(
                    torch.Tensor, torch.zeros_like, _tensors(other(*_copies(inputs))[at])
                )
        results.append(values)
        return tuple(filter(torch.is_tensor, _pytree.tree_leaves(values)))

    arms = [lambda *_: arm(if_true, if_false), lambda *_: arm(if_false, if_true)]
    chosen = iter(_record(lambda *parts: torch.ops.higher_order.cond(test, *parts), arms, [], inputs))
    return _pytree.tree_map_only(torch.Tensor, lambda _: next(chosen), results[0])


def _plain_loop(turn, start, stop, state, shared, breaks=False):
    """The loop in Python, for a call that no exporter records."""
    while start < stop:
        if breaks and not state[0]:
            break
        start, state = start + 1, turn(start, *_tensors(state), *shared)
    return [torch.empty(0) if value is None else value for value in _tensors(state)]


def _loop(turn, start, stop, state, shared, breaks=False):
    """`for i in range(start, stop): state = turn(i, *state, *shared)`, as one Loop on dynamo."""
    if not torch._guards.detect_fake_mode():
        return _plain_loop(turn, start, stop, state, shared, breaks)
    (first, layout), shared = _pytree.tree_flatten(_tensors([start, *state])), _copies(shared)

    def goes_on(at, *values):
        if breaks:  # The first value says whether to go on.
            return (at < stop) & values[0]
        return at < stop

    def body(*values):
        at, *state = _pytree.tree_unflatten(_copies(values[: len(first)]), layout)
        i = at.item()
        torch._check(i >= 0)
        return tuple(_pytree.tree_leaves(_tensors([at + 1, turn(i, *state, *shared)])))

    def loop(test, step, rest):
        return torch.ops.higher_order.while_loop(test, step, tuple(first), rest)

    unknown = [torch.empty(x.shape, dtype=x.dtype, device=x.device) for x in first]
    return _pytree.tree_unflatten(_record(loop, [goes_on, body], unknown, [stop, shared]), layout)[1:]


def _growing_loop(turn, start, stop, state, shared, breaks=False):
    """A loop whose state changes its shape or type. What starts as None has no value yet, or is an empty list."""
    if not torch._guards.detect_fake_mode():
        return _plain_loop(turn, start, stop, state, shared, breaks)
    with torch.no_grad():  # These two turns only show which axes change. Nothing reads their values.
        once = _tensors(turn(torch.full((), start).item(), *_tensors(state), *shared))
        twice = _tensors(turn(torch.full((), start).item(), *_copies(once), *shared))

    def declared(x, shape):  # ONNX lets a shape change between turns, but torch must not see it.
        return torch.onnx.ops.symbolic("Identity", [x], dtype=x.dtype, shape=shape, version=18)

    def loosened(x, a, b):
        fixed = [torch.fx.experimental.symbolic_shapes.statically_known_true(m == n) for m, n in zip(a.shape, b.shape)]
        x = b.new_zeros([n if same else 0 for n, same in zip(b.shape, fixed)]) if x is None else x.to(b.dtype)
        if all(fixed):
            return x.expand(b.shape)
        sizes = torch.onnx.ops.symbolic("Shape", [x], dtype=torch.int64, shape=[x.dim()], version=18)
        return declared(x, [n if fixed[axis] else sizes[axis].item() for axis, n in enumerate(b.shape)])

    def step(i, *values):
        old = list(values[: len(state)])
        return _pytree.tree_map(lambda x, like: declared(x, like.shape), _tensors(turn(i, *_copies(values))), old)

    last = _loop(step, start, stop, _pytree.tree_map(loosened, _tensors(state), once, twice), shared, breaks)
    return _pytree.tree_map(loosened, last, once, twice)


def _extended(items, more, dim: int = 0):
    """A list that is kept as one tensor, or as None while it is empty, with more at its end."""
    if items is None:
        return more
    shape = list(more.shape)
    shape[dim] = items.shape[dim]
    return torch.cat([items.reshape(shape), more], dim)  # An empty tensor takes its other sizes from the first item.


def _scripted_loop(turn, start, stop, state, shared, breaks=False):
    """`for i in range(start, stop): state = turn(i, *state, *shared)`, as one Loop on TorchScript."""
    tracer = torch._C._get_tracing_state()
    if not tracer:
        return _plain_loop(turn, start, stop, state, shared, breaks)
    # The turn is traced once, apart from the model, and a scripted loop calls it. All that it reads must be passed in.
    (start, stop), read = _tensors([start, stop]), _pytree.tree_flatten([getattr(turn, "__self__", None), shared])[0]
    read += [x for layer in read if isinstance(layer, torch.nn.Module) for x in (*layer.parameters(), *layer.buffers())]
    held = tuple({id(x): x for x in (stop, *read) if torch.is_tensor(x)}.values())
    first, layout = _pytree.tree_flatten(_tensors([start, *state]))

    def body(values, held):
        at, *state = _pytree.tree_unflatten(_copies(values), layout)
        return tuple(_pytree.tree_flatten(_tensors([at + 1, turn(at, *state, *shared)]))[0])

    def goes_on(values, stop):
        if breaks:  # The first value of the state says whether to go on.
            return (values[0] < stop) & values[1]
        return values[0] < stop

    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        once = (start.clone(), *body(first, held)[1:])
        shapes = [[m if m == n else 0 for m, n in zip(a.shape, b.shape)] for a, b in zip(once, body(once, held))]
        traced = torch.jit._trace.trace(body, (once, held), check_trace=False, strict=False)
        test = torch.jit._trace.trace(goes_on, (once, stop), check_trace=False)
    finally:
        torch._C._set_tracing_state(tracer)  # type: ignore[attr-defined]
    inputs = [x for x in _pytree.tree_flatten([first, stop, shared])[0] if torch.is_tensor(x)]
    zero = sum(x.flatten()[:0].long().sum() for x in inputs)  # Added to a size, it hides that size from the exporter.
    for at, (x, shape) in enumerate(zip(first, shapes)):
        x = torch.zeros(shape, dtype=once[at].dtype, device=once[at].device) if x is None else x.to(once[at].dtype)
        if x.dim() < len(shape) or 0 in shape:
            x = x.expand([size + zero for size in [1] * (len(shape) - x.dim()) + list(x.shape)])  # type: ignore[misc]
        first[at] = x
    State, Held = Tuple[(torch.Tensor,) * len(first)], Tuple[(torch.Tensor,) * len(held)]

    def loop(values: State, held: Held):  # type: ignore
        values, held = torch.jit.annotate(State, values), torch.jit.annotate(Held, held)
        while bool(test(values, held[0])):  # type: ignore[index]
            values = traced(values, held)
        return values

    return _pytree.tree_unflatten(torch.jit._script.script(loop)(tuple(first), held), layout)[1:]
