import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Report, Rule
from exportable.facts.code import Code
from exportable_rules.sizes.arithmetic import frozen, last_names

rule = Rule("size-min-max", Harm.WRONG)


@rule.on_call(*last_names("min", "max", "clip"))
def extreme_of_sizes(call: ast.Call, code: Code) -> Iterator[Report]:
    yield from frozen(call, code, "min", "max", "clip")
