"""The inputs that `forward` takes through `*args` get names in its signature, which is all that the exporter reads."""

import ast

from exportable.authoring import DYNAMO, After, Code, Harm, Import, Report, Reports, Rule, always, assumed
from exportable.facts.entry_axes import starred_inputs

rule = Rule("starred-inputs", Harm.FAILS, DYNAMO)

_NAMED = """
# The ONNX exporter matches dynamic axes to named parameters. Calls go by the `def` above.
{function}.__signature__ = {inspect}.signature(lambda {parameters}: None)"""


@rule.on(ast.FunctionDef, watched=True)
def forward(function: ast.FunctionDef, code: Code) -> Reports:
    given, names = function.args, starred_inputs(code, function)
    if not names or given.vararg is None:
        return
    parameters = [*(one.arg for one in (*given.posonlyargs, *given.args)), *names, f"*{given.vararg.arg}"]
    for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parameters.append(f"{one.arg}={code.text(default)}" if default else one.arg)
    if given.kwarg:
        parameters.append(f"**{given.kwarg.arg}")
    edit = After(function, _NAMED, function=function.name, inspect=Import("inspect"), parameters=", ".join(parameters))
    fix = assumed("Name the inputs in the signature", "every export passes at least these inputs", always(edit))
    message = f"the dynamo exporter cannot give `dynamic_axes` to the inputs that `*{given.vararg.arg}` takes"
    yield Report(function, message, fix, "Give each of those inputs a parameter of its own.")
