# mypy: ignore-errors
# ruff: noqa: B905
"""Exports a model that keeps state between calls as a graph that takes the state in and gives it back.

The graph has one more input for each name in INPUTS, and returns its new value as `next_<name>`. Feed that to the
next call. A first call takes what the model holds before the export, or zeros where it holds nothing yet. An axis
named `kept` then has the size 0.

Added by exportable.
"""

import inspect

import torch
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

# The attributes that hold the state.
PLACES = []
# A name for each tensor in them, with its dynamic axes.
INPUTS = {}
# The example's state is what this many calls leave.
WARM_UP = 1


class WithState(torch.nn.Module):
    passes_state = True

    def __init__(self, model, arguments):
        super().__init__()
        self.model, self.training = model, model.training
        self.signature = inspect.signature(model.forward)
        self.names = [name for name, value in arguments.items() if _tensors(value)]
        self.constants = {name: value for name, value in arguments.items() if name not in self.names}

    def forward(self, inputs, state):
        return self.step(inputs, tree_map(torch.clone, state))

    def step(self, inputs, state):
        """The model's output and its new state. The model itself is left as it was."""
        call = inspect.BoundArguments(self.signature, {**self.constants, **dict(zip(self.names, inputs))})
        places = [_place(self.model, path) for path in PLACES]
        before = [(table, dict(table)) for table, _ in places]
        try:
            for (table, name), value in zip(places, state):
                if name in table or value is not None:
                    table[name] = value
            return self.model(*call.args, **call.kwargs), self.state()
        finally:
            for table, content in before:
                table.clear()
                table.update(content)

    def state(self):
        """What the model holds now, with counters as tensors."""
        held = tuple(table.get(name) for table, name in (_place(self.model, path) for path in PLACES))
        return tree_map(lambda leaf: leaf if leaf is None or torch.is_tensor(leaf) else torch.tensor(leaf), held)


def export_with_state(model, args=(), f=None, kwargs=None, **options):
    """Takes the arguments of `torch.onnx.export`."""
    args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
    if kwargs is None and args and isinstance(args[-1], dict):
        args, kwargs = args[:-1], args[-1]
    arguments = inspect.signature(model.forward).bind(*args, **(kwargs or {})).arguments
    wrapper = WithState(model, arguments)
    inputs, state = tuple(arguments[name] for name in wrapper.names), wrapper.state()
    modes = [(module, module.training) for module in model.modules()]
    model.eval()  # a warm-up must not move a layer's statistics
    with torch.no_grad():
        for _ in range(WARM_UP):
            output, state = wrapper.step(inputs, tree_map(_copy, state))
    for module, training in modes:
        module.training = training

    input_names = [name for each in wrapper.names for name in _numbered(each, arguments[each])]
    options["input_names"] = _completed(options.get("input_names"), input_names) + list(INPUTS)
    output_names = _completed(options.get("output_names"), _numbered("output", output))
    options["output_names"] = output_names + ["next_" + name for name in INPUTS]
    shapes = options.get("dynamic_shapes")
    if shapes is None:
        options["dynamic_axes"] = {**(options.get("dynamic_axes") or {}), **INPUTS}
    else:
        shapes = shapes if isinstance(shapes, dict) else dict(zip(arguments, shapes))
        of_state = tree_unflatten(list(INPUTS.values()), tree_flatten(state)[1])
        options["dynamic_shapes"] = (
            tuple(shapes.get(name) or _fixed(arguments[name]) for name in wrapper.names),
            of_state,
        )
    return torch.onnx.export(wrapper, (inputs, tree_map(_copy, state)), f, **options)


def _place(owner, path):
    """The dict that holds an attribute, and its key there."""
    *steps, name = path.split(".")
    for step in steps:
        if isinstance(owner, (dict, list, tuple)):
            owner = owner[step if isinstance(owner, dict) else int(step)]
        else:
            owner = getattr(owner, step)
    tables = [getattr(owner, "_buffers", {}), getattr(owner, "_parameters", {})]
    return next((table for table in tables if name in table), vars(owner)), name


def _fixed(value):
    """The exporter would take a tuple of Nones for the axes of one tensor."""
    return tree_map(lambda leaf: {} if torch.is_tensor(leaf) else None, value)


def _copy(leaf):
    return None if leaf is None else leaf.detach().clone()


def _tensors(value):
    return [leaf for leaf in tree_flatten(value)[0] if torch.is_tensor(leaf)]


def _numbered(name, value):
    count = len(_tensors(value))
    return [name] if count == 1 else [f"{name}_{number}" for number in range(count)]


def _completed(given, defaults):
    return [*(given or ()), *defaults[len(given or ()) :]][: len(defaults)]
