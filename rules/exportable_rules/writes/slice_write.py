"""Any other assignment to slices, for the runtimes that refuse ScatterND."""

import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable.syntax.nodes import is_ellipsis, is_new_axis
from exportable_rules.writes._canvas import fills_canvas
from exportable_rules.writes._writes import STATEMENTS, may_be_basic, report, writes_of

rule = Rule("slice-write", Harm.NOT_PORTABLE, targets=("tensorrt-7", "tensorrt-10"))


@rule.on(*STATEMENTS)
def scattered(statement: ast.stmt, code: Code) -> Reports:
    # TensorRT 10 refuses only the `reduction` attribute, which only dynamo writes.
    if code.target == "tensorrt-10" and code.exporter == "torchscript":
        return
    for write in writes_of(code, statement):
        if all(map(is_ellipsis, write.parts)) or any(map(is_new_axis, write.parts)) or fills_canvas(code, write):
            continue
        if all(may_be_basic(code, part) for part in write.parts):
            message = f"a write to a slice exports as a ScatterND that {code.target} refuses"
            hint = code.target == "tensorrt-10" and code.exporter is None
            yield report(code, write, message, "Build the result with `torch.cat`.", hint)
