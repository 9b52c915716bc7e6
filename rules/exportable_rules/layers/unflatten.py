import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Replace, Report, Reports, Rule, assumed

rule = Rule("unflatten", Harm.WRONG, TORCHSCRIPT)


@rule.on_call("unflatten")
def call_of(call: ast.Call, code: Code) -> Reports:
    given = code.arguments(call, "input", "dim", "sizes")
    if not code.is_torch_call(call, "unflatten") or not given or set(given) != {"input", "dim", "sizes"}:
        return
    x, axis = given["input"], code.integer(given["dim"])
    if code.scripted(call) or code.value(x).dynamic is False:
        return
    message = "after `unflatten`, the exporter takes every size for the example's"
    advice = "write it as a `reshape` that lists the sizes"
    if axis is None or not code.is_pure(x):
        yield Report(call, message, advice=advice, hint=True)
        return
    sizes = given["sizes"]
    # TorchScript can add a tuple or a list to a shape, but cannot make a tuple. Python can add only a tuple.
    if isinstance(sizes, (ast.Tuple, ast.List)):
        parts = [
            f"{{x}}.shape[:{axis}]",
            "({sizes})" if len(sizes.elts) > 1 else "({sizes},)",
            f"{{x}}.shape[{axis + 1}:]",
        ]
    else:
        parts = [f"list({{x}}.shape[:{axis}])", "list({sizes})", f"list({{x}}.shape[{axis + 1}:])"]
    listed = " + ".join(parts[axis == 0 : 3 - (axis == -1)])
    text = f"{{x}}.view({listed}) if {{torch}}.jit.is_tracing() else {{call}}"
    edit = Replace(call, text, x=x, sizes=getattr(sizes, "elts", sizes), call=call)
    fix = assumed("List the sizes during export", "no axis is empty", edit)
    yield Report(call, message, fix, advice, hint=True)
