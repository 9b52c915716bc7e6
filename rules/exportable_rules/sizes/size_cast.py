import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Helper, Replace, Report, Rule
from exportable.facts.code import Code
from exportable_rules.sizes.arithmetic import frozen, last_names
from exportable_rules.sizes.consumers import keeping_dynamic
from exportable_rules.sizes.evidence import evidence

rule = Rule("size-cast", Harm.WRONG)


@rule.on_call(*last_names("int", "float"), "astype")
def cast(call: ast.Call, code: Code) -> Iterator[Report]:
    yield from frozen(call, code, "int", "float")


@rule.on_call("map")
def mapped_cast(call: ast.Call, code: Code) -> Iterator[Report]:
    if len(call.args) != 2 or [code.qualified(part) for part in (call.func, call.args[0])] != [
        "builtins.map",
        "builtins.int",
    ]:
        return
    if strength := evidence(code, call.args[1]):
        edit = Replace(call.args[0], "{f}", f=Helper("size_rounding", "_sym_int"))
        fix = keeping_dynamic(code, call, "keep the sizes dynamic", edit)
        yield Report(
            call, "`int` needs plain numbers, so the export cannot keep these sizes dynamic", fix, hint=strength.hint
        )
