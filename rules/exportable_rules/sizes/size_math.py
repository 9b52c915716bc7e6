import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Report, Rule
from exportable.facts.code import Code
from exportable_rules.sizes.arithmetic import frozen, last_names

rule = Rule("size-math", Harm.WRONG)

_MEANINGS = (
    *("ceil", "floor", "round", "sqrt", "isqrt", "pow", "log", "log2"),
    *("abs", "mod", "divmod", "prod", "is_integer", "other"),
)


@rule.on_call(*last_names(*_MEANINGS), "numel", "is_integer")
def function_of_size(call: ast.Call, code: Code) -> Iterator[Report]:
    yield from frozen(call, code, *_MEANINGS)
