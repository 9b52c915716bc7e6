"""Fits a helper to its calls, so that a patch holds no parameter or branch that they do not use."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from exportable.codemod.folding import folded, is_literal
from exportable.syntax.nodes import bind, calls_in, dotted, parameters, walk
from exportable.syntax.source import Source

_WIDTH = 120


class Calls:
    """The places where some code, a user's file or another helper, names one helper."""

    def __init__(self, text: str, name: str) -> None:
        self.source = Source(Path("calls.py"), b"")
        self.source.text = text
        nodes = walk(self.source.tree) if re.search(rf"\b{name}\b", text) else []
        self.names = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
        self.calls = [node for node in nodes if isinstance(node, ast.Call) and node.func in self.names]

    def without(self, function: ast.FunctionDef, dropped: Mapping[str, object]) -> str:
        """The text, with the arguments for these parameters taken out of each call."""
        spans = []
        for call in self.calls if dropped else ():
            spans += [self.source.span(each) for each in call.keywords if each.arg in dropped]
            named = zip(parameters(function.args), call.args, strict=False)
            spans += [self.source.span(argument) for name, argument in named if name in dropped]
        text = self.source.text
        for first, stop in sorted(spans, reverse=True):
            if comma := re.compile(r",\s*").match(text, stop):
                text = text[:first] + text[comma.end() :]
            else:
                text = text[:first].rstrip().removesuffix(",") + text[stop:]
        return text

    def reach_torchscript(self) -> bool:
        """Whether TorchScript, when it compiles this helper, goes on to the one that is named in it."""
        [function] = self.source.tree.body
        hidden: list[ast.AST] = []
        for node in walk(function):
            if isinstance(node, ast.Assert) and _hides(node.test):
                return False
            if isinstance(node, ast.If) and _hides(node.test):
                hidden += walk(*node.body)
        return any(name not in hidden for name in self.names)


def _hides(test: ast.expr) -> bool:
    return ast.unparse(test).startswith("not torch.jit.is_scripting()") and not isinstance(
        getattr(test, "op", 0), ast.Or
    )


def shared_constants(function: ast.FunctionDef, uses: Sequence[Calls]) -> dict[str, object]:
    """The parameters that every call leaves at their default, or gives the same string, truth value or None.

    Numbers that are written out stay arguments: they decide no branch, and the next call may bring others.
    """
    defaults, arguments = parameters(function.args), function.args
    is_recursive = any(dotted(call.func) == function.name for call in calls_in(function))
    if arguments.vararg or arguments.kwarg or is_recursive:
        return {}
    values: dict[str, list[ast.expr | None]] = {name: [] for name in defaults}
    for use in uses:
        for call in use.calls:
            given = bind(call, list(defaults))
            if given is None or re.search(r"#|[,=(]\s*\((None|True|False|['\"])", use.source.segment(call)):
                return {}
            for name, default in defaults.items():
                is_number = name in given and type(getattr(given[name], "value", 0)) in (int, float)
                values[name].append(None if is_number else given.get(name, default))
    constants = {}
    for name, nodes in values.items():
        literals = [node for node in nodes if node is not None and is_literal(node)]
        if len(literals) == len(nodes) and len(set(map(ast.dump, literals))) == 1:
            constants[name] = ast.literal_eval(literals[0])
    return constants


def specialised(text: str, constants: Mapping[str, object], is_compiled: bool) -> str:
    """A helper without these parameters. If TorchScript never compiles it, also without what is there for that."""
    if constants or not is_compiled:
        simpler = folded(text, constants, is_compiled)
        text = _reflowed(simpler) if simpler != text else text
    [function] = ast.parse(text).body
    assert isinstance(function, ast.FunctionDef)
    lines = text.splitlines(keepends=True)
    return _header(function, constants, is_compiled) + "".join(lines[function.body[0].lineno - 1 :])


def with_short_returns(text: str, width: int) -> str:
    """A helper in which each `return a if test else b` that is too long is an `if`: three lines, not five."""
    lines = text.splitlines(keepends=True)
    returns = [node for node in walk(ast.parse(text)) if isinstance(node, ast.Return)]
    for node in sorted(returns, key=lambda each: -each.lineno):
        choice, is_too_long = node.value, len(lines[node.lineno - 1].rstrip()) > width
        if isinstance(choice, ast.IfExp) and is_too_long and node.lineno == node.end_lineno:
            test, first, second = (
                ast.get_source_segment(text, part) for part in (choice.test, choice.body, choice.orelse)
            )
            rows = [f"if {test}:", f"    return {first}", f"return {second}"]
            lines[node.lineno - 1 : node.end_lineno] = [" " * node.col_offset + f"{row}\n" for row in rows]
    return "".join(lines)


def _reflowed(text: str) -> str:
    import black

    return black.format_str(text, mode=black.Mode(line_length=_WIDTH, magic_trailing_comma=False))


def _header(function: ast.FunctionDef, dropped: Mapping[str, object], is_annotated: bool) -> str:
    """The `def`, with as many parameters on a line as fit."""
    arguments, defaults = function.args, parameters(function.args)
    starred = [("*", arguments.vararg), *(("", each) for each in arguments.kwonlyargs), ("**", arguments.kwarg)]
    parts = []
    for stars, parameter in [*(("", each) for each in arguments.args), *starred]:
        if parameter is None or parameter.arg in dropped:
            continue
        part, equals = stars + parameter.arg, "="
        if is_annotated and parameter.annotation:
            part, equals = f"{part}: {_text(parameter.annotation)}", " = "
        if default := defaults.get(parameter.arg):
            part += equals + _text(default)
        parts.append(part)
    returns = f" -> {_text(function.returns)}" if is_annotated and function.returns else ""
    line = f"def {function.name}({', '.join(parts)}){returns}:\n"
    if len(line.rstrip()) <= _WIDTH:
        return line
    unbreakable = ", ".join(part.replace(" ", "\0") for part in parts)
    rows = textwrap.fill(unbreakable, _WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return f"def {function.name}(\n" + rows.replace("\0", " ") + f"\n){returns}:\n"


def _text(node: ast.expr) -> str:
    return ast.unparse(node).replace("'", '"')
