"""Assignment through a boolean mask, in the forms that the TorchScript exporter gets wrong."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule
from exportable.facts.masks import is_mask
from exportable.syntax.nodes import is_ellipsis, same, walk
from exportable_rules.writes._writes import Write, may_be_basic, report, writes_of

rule = Rule("masked-write", Harm.WRONG)
_ADVICE = "Compute the value everywhere and choose with `torch.where`."


@rule.on(ast.Assign, ast.AugAssign)
def through_a_mask(statement: ast.stmt, code: Code) -> Reports:
    for write in writes_of(code, statement):
        masks = [part for part in write.parts if is_mask(code, part)]
        # Dynamo is right unless it fails outright.
        if not masks or (code.exporter == "dynamo" and not code.blamed(write.target)):
            continue
        others = [part for part in write.parts if part is not masks[0]]
        if write.parts[0] is not masks[0] or not all(map(is_ellipsis, others)):
            message = "a mask beside other indices exports as a write that fits only the example"
            if all(may_be_basic(code, part) for part in others):
                yield report(code, write, message, _ADVICE)
            else:
                yield Report(write.target, message, advice=_ADVICE, hint=True)
        elif write.assigns and (broadcast := _fills_rows(code, write, masks[0])) is not False:
            message = "a mask over the leading axes exports as if it were over the last ones"
            yield report(code, write, message, _ADVICE, hint=broadcast is None)


def _fills_rows(code: Code, write: Write, mask: ast.expr) -> bool | None:
    """Whether the mask has fewer axes than the tensor, and one value goes into all the rows that it selects."""
    if write.value is None or any(same(node, mask) for node in walk(code.origin(write.value))):
        return False
    value, test = code.value(write.value), code.origin(mask)
    rank, mask_rank = code.value(write.tensor).likely_rank, code.value(mask).likely_rank
    if rank is None or mask_rank is None:
        on_itself = isinstance(test, ast.Compare) and same(test.left, write.tensor)
        return None if value.is_number and not on_itself else False
    if value.is_tensor and value.likely_rank is not None:
        return mask_rank < rank and value.likely_rank <= rank - mask_rank
    return mask_rank < rank and value.is_number
