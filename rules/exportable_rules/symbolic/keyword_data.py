import ast

from exportable.authoring import DYNAMO, Code, Harm, Replace, Report, Reports, Rule, always, safe

rule = Rule("keyword-data", Harm.FAILS, DYNAMO)

_OPTIONS = ("dtype", "device", "requires_grad", "pin_memory")


@rule.on_call("tensor")
def data_by_keyword(call: ast.Call, code: Code) -> Reports:
    if call.args or code.qualified(call.func) != "torch.tensor" or (code.watched and not code.failed()):
        return
    data = next((keyword for keyword in call.keywords if keyword.arg == "data"), None)
    if data is None:
        return
    message = "torch.export takes the data of `torch.tensor` only by position"
    options = {keyword.arg: keyword.value for keyword in call.keywords[1:] if keyword.arg in _OPTIONS}
    if data is call.keywords[0] and len(options) == len(call.keywords) - 1:
        keywords = "".join(f", {name}={{{name}}}" for name in options)
        edit = Replace(call, f"{{f}}({{data}}{keywords})", f=call.func, data=data.value, **options)
        yield Report(call, message, safe("Pass it by position", always(edit)), needs_run=True)
    else:
        yield Report(call, message, advice="put the data first, without `data=`", needs_run=True)
