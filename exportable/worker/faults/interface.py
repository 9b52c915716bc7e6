"""Faults of the dynamo exporter that lie in how `forward` takes its inputs and gives its outputs."""

from __future__ import annotations

import ast
import inspect
import keyword
import re

from ..model.call import ExportCall
from ..protocol.verdicts import EntryAxis, Line, Place
from ..system import overlay
from ..system.frames import user_lines
from .evidence import Evidence


def starred_inputs(evidence: Evidence) -> list[Place]:
    """For an export that stopped before it ran the model: `forward`, if `*args` takes inputs that have dynamic axes."""
    call = evidence.call
    parameters = call.parameters()
    named = [name for name, one in parameters.items() if one.kind < one.VAR_POSITIONAL]
    by_names = call.dynamo and call.options.get("dynamic_axes") and not call.options.get("dynamic_shapes")
    entry = entry_line(call)
    if not (entry and by_names and len(call.args) > len(named)):
        return []
    names = call.positional_names(len(call.args))[len(named) :]
    given = list(call.options.get("input_names") or ())[len(named) :]
    are_usable = all(name.isidentifier() and not keyword.iskeyword(name) and name not in parameters for name in given)
    if are_usable and len(call.example) == len(call.args) == len(named) + len(given):
        names = given
    evidence.entry_axes.append(EntryAxis(entry, "starred", "", {name: at for at, name in enumerate(names)}))
    return [
        Place.at([entry], "the exporter matches `dynamic_axes` to named parameters, and `*` takes some inputs here")
    ]


def returned_input(evidence: Evidence, message: str) -> tuple[Place, ...]:
    """For a graph that does not load: the `return` of `forward`, if an output has an input's name."""
    call, entry = evidence.call, entry_line(evidence.call)
    duplicate = re.search(r"Duplicate definition of name \((.*?)\)", message)
    if not (entry and duplicate and duplicate[1] in (*call.feed.names, *call.argument_names())):
        return ()
    path, run = entry[0], evidence.watch([]).files.get(entry[0])
    functions = (node for node in ast.walk(ast.parse(overlay.source_of(path))) if isinstance(node, ast.FunctionDef))
    function = min((node for node in functions if node.lineno >= entry[1]), key=lambda node: node.lineno, default=None)
    if run is None or function is None:
        return ()
    lines = [node.lineno for node in ast.walk(function) if isinstance(node, ast.Return) and node.lineno in run.lines]
    return tuple(Place.at([(path, line)], f"this returns the input {duplicate[1]} as it is") for line in lines)


def entry_line(call: ExportCall) -> Line | None:
    """Where the model's `forward` starts, if it is the user's."""
    code = getattr(inspect.unwrap(getattr(call.model, "forward", call.model)), "__code__", None)
    return next(iter(user_lines([(code.co_filename, code.co_firstlineno)])), None) if code else None
