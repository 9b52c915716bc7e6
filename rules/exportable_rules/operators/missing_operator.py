"""An operator that an exporter cannot translate, and that has no short equivalent, is reported."""

import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable_rules.operators import census
from exportable_rules.operators.swapping.calls import use_of
from exportable_rules.operators.swapping.reports import report_without_fix
from exportable_rules.operators.table import every_swap

rule = Rule("missing-operator", Harm.FAILS)

_OF_OTHER_RULES = (
    "fft.",
    "F.adaptive_",
    "torchvision.ops.deform_conv2d",
    "view_as_",
    "complex",
    "polar",
    "angle",
    "real",
)
_OUTSIDE = "Compute it before or after the graph, or in `__init__` if it depends on weights alone."
_ADVICE = {
    "pinv": "At full column rank, `torch.linalg.inv(A.T @ A) @ A.T` has a fix.",
    "lstsq": "At full column rank, `torch.linalg.solve(A.T @ A, A.T @ B)` has a fix.",
    "lu": "To solve a small system, `torch.linalg.solve` has a fix.",
    "polynomial": "For a fixed degree, write out its recurrence.",
    "loss": "Keep the loss out of the model that you export.",
    "special": "Approximate it over the range that the model needs, by a polynomial or a table.",
}
_SWAPPED = {operator for swap in every_swap() for operator in swap.operators.split()}
OPERATORS = {
    row.operator
    for row in census.rows().values()
    if row.always and row.spelling != "layer" and row.operator not in _SWAPPED
    if not row.operator.startswith(_OF_OTHER_RULES)
}


@rule.on_call(*{operator.rpartition(".")[2] for operator in OPERATORS})
def check(call: ast.Call, code: Code) -> Reports:
    if (use := use_of(call, code)) and use.operator in OPERATORS:
        yield from report_without_fix(use, code, advice(use.operator))


def advice(operator: str) -> str:
    words = operator.replace(".", "_").replace("pinverse", "pinv").split("_")
    return next((text for word, text in _ADVICE.items() if word in words), _OUTSIDE)
