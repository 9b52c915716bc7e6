"""Reads a tensor that no input reaches, while the dynamo exporter traces with tensors that hold no data."""
# mypy: disable-error-code="attr-defined, union-attr"

import operator
from typing import Any

import torch


def _replay(root: Any, known: Any, node: Any) -> Any:
    """The value of a traced node, from the real tensors behind it."""
    if node.op == "call_function":
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda each: _replay(root, known, each))
        return node.target(*args, **kwargs)
    held = known[node] if node.op == "placeholder" else operator.attrgetter(node.target)(root)
    return held.detach().clone()


def _constant_values(tensor: Any) -> Any:
    """tensor.tolist() while dynamo traces, worked out from the real weights. It raises if an input has a say."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    if not hasattr(tensor, "fake_mode"):
        return tensor.tolist()
    tracer = torch.fx.experimental.proxy_tensor.get_proxy_mode().tracer
    fakes = tensor.fake_mode.fake_tensor_converter
    real = {id(fakes._get_memo(each)): each for each in fakes.meta_converter.describer.lookup_tensor}
    for given in tensor.fake_mode.shape_env.tracked_fakes:  # the model's inputs
        real.pop(id(given.fake), None)
    known = {slot.proxy.node: real.get(id(fake)) for fake, slot in tracer.tensor_tracker.items()}
    with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
        return _replay(tracer.root, known, tracer.tensor_tracker[tensor].proxy.node).numpy().tolist()
