"""The dynamo exporter cannot match `dynamic_axes` to the inputs that `forward` takes through `*args`."""

import ast

from exportable.authoring import DYNAMO, Code, Harm, Report, Reports, Rule
from exportable.facts.entry_axes import starred_inputs

rule = Rule("starred-inputs", Harm.FAILS, DYNAMO)


@rule.on(ast.FunctionDef, watched=True)
def forward(function: ast.FunctionDef, code: Code) -> Reports:
    """Report `def forward(self, x, *extras)`. A new signature would hold outside export, so there is no fix."""
    names, starred = starred_inputs(code, function), function.args.vararg
    if names and starred:
        message = f"the dynamo exporter cannot give `dynamic_axes` to the inputs that `*{starred.arg}` takes"
        yield Report(function, message, None, f"Give each of those inputs a parameter of its own: {', '.join(names)}.")
