import ast

from exportable.authoring import DYNAMO, TORCHSCRIPT, Code, Harm, Replace, Report, Reports, Rule, Template, assumed
from exportable.facts.packing import PACK, leaves_torch, lengths_tensor, packing, packing_arguments
from exportable_rules.calls import is_beside_export_path
from exportable_rules.recurrence._unpacked import unpacked

rule = Rule("packed-sequence", Harm.FAILS)

_ADVICE = (
    "during export, run the layer on the padded batch and zero the steps past each length, which is right for one "
    "direction; or export with `dynamo=False`, which follows packed sequences"
)


@rule.on_call(PACK)
def pack(call: ast.Call, code: Code) -> Reports:
    if packing_arguments(code, call, PACK) is None or is_beside_export_path(code, call):
        return
    found = None if code.scripted(call) else packing(code, call)
    fix = None
    if found and (path := unpacked(code, found)):
        guard = path.guard
        if found.condition:
            guard = Template(f"{guard.text} and {{condition}}", condition=found.condition, **guard.holes)
        otherwise = "{old}" if isinstance(path.replaced[-1], ast.Return) else "else:\n    {old}"
        text = "if {guard}:\n" + "".join(f"    {{line{n}}}\n" for n in range(len(path.lines))) + otherwise
        lines = {f"line{n}": line for n, line in enumerate(path.lines)}
        edit = Replace(path.replaced, text, guard=guard, old=path.replaced, **lines)
        fix = assumed("Run the layer on the padded batch during export", path.assumes, edit)
    yield Report(
        call, "the dynamo exporter cannot follow a packed sequence through a layer", fix, _ADVICE, exporters=DYNAMO
    )


@rule.on_call(PACK)
def listed_lengths(call: ast.Call, code: Code) -> Reports:
    lengths = (packing_arguments(code, call, PACK) or {}).get("lengths")
    # With no run, the fix for the dynamo exporter comes first, and takes the conversion with it.
    if lengths is None or code.exporter != "torchscript" or not leaves_torch(code, listed := code.origin(lengths)):
        return
    source = lengths_tensor(code, lengths)
    edit = Replace(listed, "{tensor}.cpu()", tensor=source[0]) if source else None
    fix = assumed("Pass the lengths as a tensor", "they come from a tensor", edit) if edit else None
    message = "the graph keeps the example's lengths, since they are not a tensor here"
    yield Report(call, message, fix, "pass them as a tensor on the CPU", harm=Harm.WRONG, exporters=TORCHSCRIPT)
