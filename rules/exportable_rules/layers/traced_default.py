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
from exportable.facts.export_paths import enclosing_guards
from exportable.syntax.nodes import names_in, walk, without_docstring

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
    used = names_in(*function.body) - _set_during_export(code, function)
    defaults = {name: kind for name, kind in traced_defaults(code, function).items() if name in used}
    if not defaults:
        return
    lines = [_as_constant(name, kind) for name, kind in defaults.items()]
    edit = during_export(Before(without_docstring(function)[0], block(lines)), TRACING, scripts=False)
    names = ", ".join(f"`{name}`" for name in defaults)
    fix = assumed("Make the defaults constants", f"no export gives {names} a value that depends on its inputs", edit)
    yield Report(function, f"the exporter takes the default of {names} for an input of the graph", fix)


def _set_during_export(code: Code, function: ast.FunctionDef) -> set[str]:
    """The names that code under an export guard assigns, as this fix does."""
    stored = [node for node in walk(*function.body) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    return {name.id for name in stored if any(enclosing_guards(code, name))}


def _as_constant(name: str, kind: str) -> Template:
    """Another caller may pass something else, such as None, which is left as it is."""
    if kind.endswith("s"):
        items = "type({name})({read}({item}) for {item} in {name})"
        text = "{name} = " + items + " if isinstance({name}, (tuple, list)) else {name}"
        return Template(text, name=name, read=_READERS[kind[:-1]], item=Fresh("item"))
    return Template("{name} = {read}({name}) if {torch}.is_tensor({name}) else {name}", name=name, read=_READERS[kind])
