"""The TorchScript exporter makes tensors of the numbers among the defaults of the exported `forward`."""

import ast

from exportable.authoring import (
    TORCHSCRIPT,
    TRACING,
    Before,
    Code,
    Fresh,
    Harm,
    Hole,
    Import,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    block,
    during_export,
)
from exportable.facts.entry_axes import traced_defaults
from exportable.syntax.nodes import names_in, without_docstring

rule = Rule("traced-default", Harm.FAILS, TORCHSCRIPT)

# `operator.index` reads a traced integer as `int` does, but gives no TracerWarning.
_READERS: dict[str, Hole] = {
    "int": Template("{operator}.index", operator=Import("operator")),
    "float": "float",
    "bool": "bool",
}


@rule.on(ast.FunctionDef, watched=True)
def forward(function: ast.FunctionDef, code: Code) -> Reports:
    # def forward(self, x, dim=1):   ->   dim = operator.index(dim)
    used = names_in(*function.body)
    defaults = {name: kind for name, kind in traced_defaults(code, function).items() if name in used}
    if not defaults:
        return
    lines = [_as_constant(name, kind) for name, kind in defaults.items()]
    edit = during_export(Before(without_docstring(function)[0], block(lines)), TRACING, scripts=False)
    names = ", ".join(f"`{name}`" for name in defaults)
    fix = assumed("Make the defaults constants", f"no export gives {names} a value that depends on its inputs", edit)
    yield Report(function, f"the exporter takes the default of {names} for an input of the graph", fix)


def _as_constant(name: str, kind: str) -> Template:
    if kind.endswith("s"):
        text = "{name} = type({name})({read}({item}) for {item} in {name})"
        return Template(text, name=name, read=_READERS[kind[:-1]], item=Fresh("item"))
    return Template("{name} = {read}({name})", name=name, read=_READERS[kind])
