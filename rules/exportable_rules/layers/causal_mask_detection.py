import ast

from exportable.authoring import DYNAMO, Code, Edited, Harm, Hole, Replace, Report, Reports, Rule, assumed, safe
from exportable.facts.torch_layers import LAYER_WORDS, layer_call
from exportable.facts.values import Kind
from exportable.syntax.nodes import last_name
from exportable_rules.calls import with_keywords

rule = Rule("causal-mask-detection", Harm.FAILS, DYNAMO)

_FLAG_OF_MASK = {
    "TransformerEncoder": {"mask": "is_causal"},
    "TransformerDecoder": {"tgt_mask": "tgt_is_causal"},
    "Transformer": {"src_mask": "src_is_causal", "tgt_mask": "tgt_is_causal"},
}


@rule.on(ast.Call, mentions=LAYER_WORDS)
def transformer(call: ast.Call, code: Code) -> Reports:
    if not (run := layer_call(code, call)) or run.name not in _FLAG_OF_MASK:
        return
    given = run.arguments
    answers = {
        flag: str(_is_causal(code, given[mask]))  # False is right for every mask
        for mask, flag in _FLAG_OF_MASK[run.name].items()
        if mask in given and code.value(given[mask]).kind is not Kind.NONE and _is_left_open(given.get(flag))
    }
    if not answers:
        return
    missing: dict[str, Hole] = {flag: answer for flag, answer in answers.items() if flag not in given}
    # One edit at a time: both may fall on the last argument.
    flag, answer = next(iter(answers.items()))
    edit = Replace(given[flag], answer) if flag in given else None
    if missing or edit is None:  # The flags are newer than torch 2.0, so the call is left as it is outside export.
        edit = Replace(call, "{call}", call=Edited(call, with_keywords(call, **missing)))
    title = "Say whether the mask is causal"
    if code.watched and run.proven:
        fix = safe(title, edit)
    else:
        fix = assumed(title, f"the layer is always an `nn.{run.name}`, of torch 2.1 or later", edit)
    yield Report(call, f"`nn.{run.name}` reads the mask's values to find out whether it is causal", fix)


def _is_left_open(flag: ast.expr | None) -> bool:
    return flag is None or (isinstance(flag, ast.Constant) and flag.value is None)


def _is_causal(code: Code, mask: ast.expr) -> bool:
    while isinstance(mask, ast.Name):
        definition = code.definition(mask)
        if not (definition and definition.expression and isinstance(definition.node, ast.Name)):
            return False
        if len(code.uses(definition.node)) > 1:  # another use may write to it
            return False
        mask = definition.expression
    if not isinstance(mask, ast.Call):
        return False
    if isinstance(mask.func, ast.Attribute) and last_name(mask.func) in ("cuda", "float"):
        return _is_causal(code, mask.func.value)
    name = code.qualified(mask.func) or ""
    return name.startswith("torch.nn.") and name.endswith(".generate_square_subsequent_mask")
