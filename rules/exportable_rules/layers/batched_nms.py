import ast

from exportable.authoring import DYNAMO, Code, Fresh, Harm, Import, Report, Reports, Rule, Template, safe
from exportable.facts.branches.speculation import is_selection
from exportable.syntax.nodes import bind
from exportable_rules.calls import forked

rule = Rule("batched-nms", Harm.FAILS, DYNAMO)

_PARAMETERS = ("boxes", "scores", "idxs", "iou_threshold")
_SPAN = """\
# Move each class's boxes clear of the others. The zero is for when there are none.
{span} = {torch}.cat([{boxes}.flatten(), {boxes}.new_zeros(1)]).max() + 1"""


@rule.on_call("batched_nms")
def call_of(call: ast.Call, code: Code) -> Reports:
    given = bind(call, _PARAMETERS)
    if not (code.qualified(call.func) or "").startswith("torchvision.") or not given or len(given) != 4:
        return
    boxes, span = given["boxes"], Fresh("span")
    # `ops.batched_nms` and `boxes.batched_nms` each have `nms` beside them.
    is_dotted = isinstance(call.func, ast.Attribute)
    module = call.func.value if isinstance(call.func, ast.Attribute) else Import("torchvision.ops.nms")
    text = "{module}" + ".nms" * is_dotted + "({boxes} + {idxs}[:, None] * {span}, {scores}, {iou_threshold})"
    first = Template(_SPAN, span=span, boxes=boxes)
    edit = forked(code, call, Template(text, module=module, span=span, **given), Template("{exporting}()"), first)
    yield Report(
        call,
        "`batched_nms` branches on the number of boxes, which is unknown after a filter",
        safe("Call `nms` during export", edit) if edit and code.is_pure(boxes) and not code.scripted(call) else None,
        "add `idxs[:, None]` times more than the largest coordinate to the boxes, and call `nms`",
        hint=code.watched or not is_selection(code, boxes),
    )
