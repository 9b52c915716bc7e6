"""`pad_sequence` becomes a stack of padded sequences during export."""

import ast

from exportable.authoring import (
    TORCHSCRIPT,
    Code,
    Harm,
    Helper,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
)
from exportable.syntax.nodes import bind

rule = Rule("pad-sequence", Harm.FAILS)


@rule.on_call("pad_sequence")
def check(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) != "torch.nn.utils.rnn.pad_sequence":
        return
    message, exporters = "the TorchScript exporter has no `pad_sequence`", TORCHSCRIPT
    if code.exporter == "dynamo" and code.blamed(call):
        message, exporters = "the dynamo exporter takes the example's longest sequence to be the longest", ("dynamo",)
    if bind(call, ("sequences", "batch_first", "padding_value")) is None:
        yield Report(call, message, advice="Pad each sequence, and `torch.stack` them.", exporters=exporters)
        return
    keywords = [Template(f"{one.arg}={{value}}", value=one.value) for one in call.keywords]
    arguments: list[Hole] = [*call.args, *keywords]
    edit = Replace(call, "{f}({arguments})", f=Helper("padded_batch", "_pad_sequence"), arguments=arguments)
    fix = assumed("Pad each sequence, and stack them", "the number of sequences is the same for every input", edit)
    yield Report(call, message, fix, exporters=exporters)
