import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable.facts.sizes.operations import last_names
from exportable_rules.sizes.arithmetic import frozen

rule = Rule("size-math", Harm.WRONG)

_MEANINGS = (
    *("ceil", "floor", "round", "sqrt", "isqrt", "pow", "log", "log2"),
    *("abs", "mod", "divmod", "prod", "is_integer", "other"),
)


@rule.on_call(*last_names(*_MEANINGS), "numel", "is_integer")
def function_of_size(call: ast.Call, code: Code) -> Reports:
    yield from frozen(call, code, *_MEANINGS)
