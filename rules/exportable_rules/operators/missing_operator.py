"""An operator that neither exporter translates, and that has no short equivalent, is reported."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule

rule = Rule("missing-operator", Harm.FAILS)

_OUTSIDE = "Compute it before or after the graph, or in `__init__` if it depends on weights alone."
_ADVICE = {
    **dict.fromkeys(["svd", "eigh", "qr", "cholesky", "matrix_exp"], _OUTSIDE),
    **dict.fromkeys(["pinv", "pinverse", "lstsq"], "At full column rank, `torch.linalg.inv(A.T @ A) @ A.T` has a fix."),
}


@rule.on_call(*_ADVICE)
def check(call: ast.Call, code: Code) -> Reports:
    module, _, name = (code.qualified(call.func) or "").rpartition(".")
    if module in ("torch", "torch.linalg"):
        yield Report(call, f"neither exporter can translate `{module}.{name}`", advice=_ADVICE[name])
