"""Reads, from a file that calls an exporter, what builds the model that it exports."""

import ast
import re
from collections.abc import Iterator

from exportable.syntax.nodes import FUNCTIONS, bind, dotted, last_name, parameters, walk

EXPORT_CALL = re.compile(r"(\w+\.)?(onnx\.(utils\.)?(_|dynamo_)?|export\.)export")
UNKNOWN = "?"
_KEEP_THE_MODEL = {"eval", "train", "to", "cuda", "cpu", "half", "float", "double", "requires_grad_", "module"}


def model_builders(tree: ast.Module) -> list[list[str]]:
    """For each export call, the names that are called to make its model, and then those that make its arguments.

    A name that makes an argument starts with `*`. A call whose model the file takes from its callers is left out.
    """
    file = Assignments(tree)
    calls = [call for call in file.calls if EXPORT_CALL.fullmatch(dotted(call.func) or "")]
    models = [call.args[:1] or [each.value for each in call.keywords if each.arg in ("model", "mod")] for call in calls]
    builders = (sorted({name for model in found for name in file.builders(model, set())}) for found in models)
    return [names for names in builders if names]


class Assignments:
    """What each name is given anywhere in the file. Scripts are short, so scopes and order are not told apart."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = walk(tree)
        self.calls = [node for node in nodes if isinstance(node, ast.Call)]
        self.values: dict[str, list[ast.expr]] = {}
        for node in nodes:
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    parts, items = getattr(target, "elts", [target]), getattr(node.value, "elts", [])
                    is_paired = len(parts) == len(items) and parts != [target]
                    for part, value in zip(parts, items if is_paired else [node.value] * len(parts), strict=True):
                        self.values.setdefault(dotted(part) or "", []).append(value)
            elif isinstance(node, FUNCTIONS):
                names = [name for name in parameters(node.args) if name != "self"]
                given = [bind(call, names) or {} for call in self.calls if last_name(call.func) == node.name]
                for name in names:
                    self.values.setdefault(name, []).extend(each[name] for each in given if name in each)
                    if (default := parameters(node.args)[name]) and not all(name in each for each in given):
                        self.values[name].append(default)

    def builders(self, value: ast.expr, met: set[str]) -> Iterator[str]:
        callee = value.func if isinstance(value, ast.Call) else value
        if isinstance(callee, ast.Attribute) and callee.attr in _KEEP_THE_MODEL:
            yield from self.builders(callee.value, met)
        elif isinstance(value, ast.IfExp):
            yield from (name for arm in (value.body, value.orelse) for name in self.builders(arm, met))
        elif isinstance(value, ast.Call):
            yield dotted(callee.value if isinstance(callee, ast.Subscript) else callee) or UNKNOWN
            for argument in (*value.args, *(keyword.value for keyword in value.keywords)):
                yield from (f"*{name.lstrip('*')}" for name in self.builders(argument, met))
        elif (name := dotted(value)) in self.values:
            if name not in met:
                met.add(name)
                yield from (each for given in self.values[name] for each in self.builders(given, met))
        elif isinstance(value, (ast.Attribute, ast.Subscript)):
            # A part of an object, which may be a model that a config or a trainer holds.
            yield from (f"*{name.lstrip('*')}" for name in self.builders(value.value, met))
        elif name:
            yield name
