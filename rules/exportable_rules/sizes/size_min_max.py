import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable.facts.sizes.operations import last_names
from exportable_rules.sizes.arithmetic import frozen

rule = Rule("size-min-max", Harm.WRONG)


@rule.on_call(*last_names("min", "max", "clip"))
def extreme_of_sizes(call: ast.Call, code: Code) -> Reports:
    yield from frozen(call, code, "min", "max", "clip")
