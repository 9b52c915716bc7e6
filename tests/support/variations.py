"""Other ways to write and to export a page's example, which a fix has to survive."""

import ast
import textwrap
from typing import NamedTuple

import torch

from support import pages


class Variation(NamedTuple):
    name: str
    source: str
    inputs: list
    axes: list
    options: dict


def variations(example):
    """The example itself comes first."""
    inputs, axes = pages.inputs(example.options["inputs"])
    plain = Variation("as it is", example.source, inputs, axes, example.export_options)
    doubles = [tuple(t.double() if t.dtype == torch.float32 else t for t in each) for each in inputs]
    respelled = (_under_a_handler, _with_other_names, _with_other_imports, _called_twice, _then_written_to, _warmed_up)
    return [
        plain,
        *(
            plain._replace(name=each.__name__.replace("_", " ").strip(), source=each(plain.source, inputs))
            for each in respelled
        ),
        plain._replace(
            name="in float64",
            source=_wrapped(plain.source, "return self.inner({given})", inputs, "double()"),
            inputs=doubles,
        ),
        plain._replace(name="at opset 11", options={**plain.options, "opset_version": 11}),
        plain._replace(name="from another example", inputs=inputs[::-1]),
    ]


def _wrapped(source, forward, inputs, prepared="eval()", then=""):
    """The model as a part of a new `Model`, in whose `forward` `{given}` stands for the arguments."""
    given = ", ".join(f"input_{index}" for index in range(len(inputs[0])))
    return f"""{source.replace("Model", "Inner")}

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Inner().{prepared}
        {then}

    def forward(self, {given}):
{textwrap.indent(forward.format(given=given), " " * 8)}
"""


def _under_a_handler(source, inputs):
    return _wrapped(source, "try:\n    return self.inner({given})\nexcept Exception:\n    return input_0", inputs)


def _called_twice(source, inputs):
    return _wrapped(source, "return self.inner({given}), self.inner({given})", inputs)


def _then_written_to(source, inputs):
    forward = "input_0 = input_0.clone()\nresult = self.inner({given})\ninput_0.zero_()\nreturn result"
    return _wrapped(source, forward, inputs)


def _warmed_up(source, inputs):
    example = ", ".join(f"torch.ones({list(tensor.shape)}, dtype={tensor.dtype})" for tensor in inputs[0])
    return _wrapped(source, "return self.inner({given})", inputs, then=f"with torch.no_grad(): self.inner({example})")


def _with_other_names(source, inputs):
    """Locals get names that say nothing, or that a fix might want for itself."""
    tree = ast.parse(source)
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "forward"]:
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        local = dict.fromkeys(n.id for n in names if isinstance(n.ctx, ast.Store) and n.id not in parameters)
        spare = ["out", "size", "tmp", "update_labels", "result", *(f"v{number}" for number in range(len(local)))]
        renamed = dict(zip(local, (name for name in spare if name not in parameters), strict=False))
        for node in names:
            node.id = renamed.get(node.id, node.id)
    return ast.unparse(tree) + "\n"


def _with_other_imports(source, inputs):
    source = source.replace("import torch.nn.functional as F", "from torch.nn import functional as fn")
    tree = ast.parse(source.replace("import torch\n", "import torch as th\n"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = {"F": "fn", "torch": "th"}.get(node.id, node.id)
    return ast.unparse(tree) + "\n"
