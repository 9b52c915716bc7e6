"""An operator that ONNX Runtime has only for other types is given float32 during export."""

import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable_rules.operators.bool_operand import OPERANDS
from exportable_rules.operators.swapping import faults
from exportable_rules.operators.swapping.calls import Use, use_of
from exportable_rules.operators.swapping.reports import Table, report, serve
from exportable_rules.operators.swapping.swap import Swap
from exportable_rules.operators.table import types

rule = Rule("operand-type", Harm.FAILS)
serve(rule, types.SWAPS, watched=True)

_MEASURED_AS = {"float64": "float64", "int64": "int64", "int32": "int64", "bool": "bool"}
_CASTS = {"float32": "", "float64": ".double()", "int64": ".long()", "int32": ".int()", "bool": ".bool()"}


@rule.on(ast.Call, watched=True)
def cast(call: ast.Call, code: Code) -> Reports:
    use = use_of(call, code) if code.failed() else None
    if not use or not use.args or None in use.keywords or any(isinstance(each, ast.Starred) for each in use.args):
        return
    dtype, result = _dtype(use.args[0], code), _dtype(call, code)
    if dtype not in _MEASURED_AS or result not in _CASTS or (dtype == "bool" and use.operator in OPERANDS):
        return
    if faults.does_not_load(use.operator, _MEASURED_AS[dtype]):
        match = Table([_in_float32(use, dtype, result, code)]).match(use, code)
        yield from report(match, code, way_out=False) if match else ()


def _dtype(node: ast.expr, code: Code) -> str:
    seen = code.seen(node)
    return min(seen.dtypes) if seen and seen.types == {"tensor"} and len(seen.dtypes) == 1 else ""


def _in_float32(use: Use, dtype: str, result: str, code: Code) -> Swap:
    """The entry for this very call."""
    given = {("input" if index == 0 else f"operand{index + 1}"): node for index, node in enumerate(use.args)}
    given |= {str(name): node for name, node in use.keywords.items()}
    casts = ", ".join(f"{name}={name}.float()" for name, node in given.items() if _dtype(node, code) == dtype)
    # torch itself works out a float32 result in float32.
    exact = dtype == "bool" or result == "float32"
    assumes = "float32 is precise enough here" if dtype == "float64" else "the integers are below 2**24"
    return Swap(
        use.operator,
        ", ".join(given),
        f"same({casts}){_CASTS[result]}",
        when=f"input.dtype == torch.{dtype}",
        case=f"of {dtype}",
        fails=str(code.exporter),
        assumes="" if exact else assumes,
        scripts=result != "bool",
        rare=True,
    )
