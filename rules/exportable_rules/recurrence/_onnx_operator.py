"""The fix that this family shares: ONNX's own recurrent operator in place of the layer."""

from __future__ import annotations

from exportable.authoring import Code, Helper, Hole, Template
from exportable.facts.torch_layers import LayerCall, recurrent_option

DYNAMO_ONNX = Template("{f}()", f=Helper("onnx_rnn", "_dynamo_onnx_export"))
"""Narrower than the usual guard, since the operator computes nothing outside that exporter."""
ASSUMES = "the layer has no `proj_size` and no hook, and the exporter is that of torch 2.7 or later"


def onnx_operator(code: Code, run: LayerCall, x: Hole, lengths: Hole, batch_first: Hole) -> Template | None:
    """A call that returns what the layer does."""
    if recurrent_option(code, run, "proj_size"):
        return None
    arguments = [run.layer or "self", x, run.arguments.get("hx", "None"), lengths, batch_first]
    return Template("{f}({arguments})", f=Helper("onnx_rnn", "_onnx_rnn"), arguments=arguments)


def unbatched_onnx_operator(code: Code, run: LayerCall, x: Hole) -> Template | None:
    """A call that returns what the layer does for a single sequence."""
    if recurrent_option(code, run, "proj_size"):
        return None
    arguments = [run.layer or "self", x, run.arguments.get("hx", "None")]
    return Template("{f}({arguments})", f=Helper("onnx_rnn", "_unbatched_onnx_rnn"), arguments=arguments)
