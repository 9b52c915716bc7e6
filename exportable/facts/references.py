"""Where the project names a class or a setting."""

import ast
import re
from collections.abc import Iterator

from exportable.facts.code import Code
from exportable.syntax.nodes import FUNCTIONS, Function, last_name, walk

LAYER_PLACES = (ast.Call, ast.ClassDef, ast.Dict, ast.arguments)
"""The nodes that `layer_references` looks into."""


def layer_references(node: ast.AST, code: Code) -> Iterator[tuple[ast.expr, str]]:
    """Each name from outside the project by which this node builds layers, or inherits a `forward`."""
    references: list[ast.expr | None] = []
    if isinstance(node, ast.Call):
        seen = code.seen(node)
        if not code.watched or (seen and seen.called_with) or code.reached(node):
            references.append(node.func)
        references += [keyword.value for keyword in node.keywords]
        references += node.args[:1] if last_name(node.func) == "partial" else []
    elif isinstance(node, ast.ClassDef):
        forward = next((item for item in node.body if isinstance(item, FUNCTIONS) and item.name == "forward"), None)
        if forward is None or _names_forward(code, forward):
            references += node.bases
    elif isinstance(node, ast.Dict):
        references += node.values
    elif isinstance(node, ast.arguments):
        references += [*node.defaults, *node.kw_defaults]
    for reference in references:
        if reference and (name := code.qualified(reference)):
            yield reference, name


def _names_forward(code: Code, forward: Function) -> bool:
    """Whether a `forward` names another, as in `super().forward(x)`. The text rules that out for most."""
    return code.text(forward).count("forward") > 1 and any(last_name(part) == "forward" for part in walk(forward))


def exact_type_test(code: Code, layer: str) -> str | None:
    """The file and line where the project would tell a layer from its subclass."""
    name = layer.rpartition(".")[2]
    for path, content in code.session.project.contents.items():
        if (
            (name.encode() in content or (b".__name__" in content and b".startswith(" in content))
            and path in code.names.summaries
            and (test := _compared(code.session.code(path), name))
        ):
            return f"{path.name}:{test.lineno}"
    return None


def _compared(code: Code, name: str) -> ast.expr | None:
    """Where a class, or its name, is compared or is a key."""
    operands: list[ast.expr]
    for node in walk(code.module):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            operands = [item for side in sides for item in getattr(side, "elts", [side])]
        elif isinstance(node, ast.Dict):
            operands = [key for key in node.keys if key and not isinstance(key, ast.Constant)]
        elif isinstance(node, ast.Call) and _tests_start_of_name(node, name) and ".__name__" in code.source.text:
            return node
        else:
            continue
        for operand in operands:
            if isinstance(operand, ast.Constant) and operand.value == name and ".__name__" in code.source.text:
                return operand
            if (code.qualified(operand) or "").endswith(f".{name}"):
                return operand
    return None


def _tests_start_of_name(call: ast.Call, name: str) -> bool:
    """Whether this is `text.startswith("Instance")`. The name of a helper's subclass starts with an underscore."""
    if last_name(call.func) != "startswith":
        return False
    starts = [part.value for part in walk(*call.args) if isinstance(part, ast.Constant)]
    return any(isinstance(text, str) and text and name.startswith(text) for text in starts)


def is_folding_off(code: Code) -> bool | None:
    """Whether an export script turns constant folding off; None where the project has no script."""
    scripts = [
        text for text in code.session.project.contents.values() if b"onnx.export(" in text or b"_folding" in text
    ]
    return any(re.search(rb"do_constant_folding\W+False", text) for text in scripts) if scripts else None
