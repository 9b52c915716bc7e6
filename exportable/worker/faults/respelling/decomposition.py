"""Traces torch's own decomposition of an operation, and writes it down in torch's public functions."""

from __future__ import annotations

import contextlib
import importlib
import math
import operator
from typing import Any, Iterator, NamedTuple

import torch

from ...model import trees
from .family import Spelling, Subject
from .miniature import evaluate, execute
from .operations import hole
from .recording import Sample

_DEEPEST = 3
_MOST_STEPS, _MOST_CHARACTERS = 5, 420
"""Beyond these, nobody would take the result for a spelling of one call."""
_SIGNED, _ATOM = 5, 6
_INFIX = {
    "lt": ("<", 0),
    "le": ("<=", 0),
    "gt": (">", 0),
    "ge": (">=", 0),
    "eq": ("==", 0),
    "ne": ("!=", 0),
    "bitwise_or": ("|", 1),
    "bitwise_and": ("&", 2),
    "add": ("+", 3),
    "sub": ("-", 3),
    "mul": ("*", 4),
    "div": ("/", 4),
    "truediv": ("/", 4),
    "true_divide": ("/", 4),
    "floordiv": ("//", 4),
    "mod": ("%", 4),
}
"""Each operator's sign and precedence."""
_PUBLIC_NAMES = {
    "view": "reshape",
    "_unsafe_view": "reshape",
    "constant_pad_nd": "pad",
    "_softmax": "softmax",
    "_log_softmax": "log_softmax",
    "split_with_sizes": "split",
    "lift_fresh_copy": "clone",
    "sym_numel": "numel",
}
_NO_OPS = ("alias", "detach", "view_of", "clone", "lift_fresh")
_NO_AXES = (*_NO_OPS, *_INFIX, "scalar_tensor", "_to_copy", "convert_element_type", "zeros_like", "ones_like")
_IDLE_KEYWORDS = ("layout", "pin_memory", "requires_grad", "memory_format")


class _NotPublic(Exception):
    """The trace holds something that torch's public functions cannot say."""


class _Code(NamedTuple):
    text: str
    precedence: int = _ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def decompositions(subject: Subject) -> Iterator[Spelling]:
    """The operators that the call is made of, then what those are made of, and so on. The modules are private."""
    if subject.operation.is_statement:
        return
    with contextlib.suppress(Exception):  # torch has no decomposition that can be traced
        known = importlib.import_module("torch._decomp").decomposition_table
        table: dict[Any, Any] = {}
        for depth in range(_DEEPEST):
            graph, inputs = _traced(subject, table)
            operators = [node.target for node in graph.nodes if node.op == "call_function"]
            with contextlib.suppress(_NotPublic):
                lines = _Writer(subject, inputs).lines(graph)
                is_short = len(lines) <= _MOST_STEPS + 1 and sum(map(len, lines)) <= _MOST_CHARACTERS
                if is_short and (depth or len(operators) > 1):
                    yield Spelling("Use torch's own decomposition", tuple(lines), _conditions(subject, operators))
            # Arithmetic and views are as plain as it gets. They decompose into torch's internal operators only.
            is_top = len([one for one in operators if one in known]) == 1 and not depth
            deeper = {one: known[one] for one in operators if one in known and (is_top or not _is_plain(one))}
            if deeper.keys() <= table.keys():
                return
            table.update(deeper)


def _is_plain(target: Any) -> bool:
    return bool(target.is_view or _name(target) in (*_INFIX, "where", "arange", "cat", "sum", "_to_copy", "clone"))


def _traced(subject: Subject, table: dict[Any, Any]) -> tuple[Any, list[str]]:
    """The graph, and the template for each of its inputs: the tensors, and the whole numbers that vary."""
    sample = _sample_to_trace(subject)
    columns = list(zip(*(trees.leaves(one) for one in subject.samples)))
    is_input = [torch.is_tensor(one[0]) or (type(one[0]) is int and len(set(one)) > 1) for one in columns]
    texts = [text for at, value in enumerate(sample) for text in _leaf_texts(value, hole(at))]

    def run(*inputs: Any) -> list[Any]:
        given, chosen = iter(inputs), iter(is_input)
        operands = trees.map_leaves(sample, lambda leaf: next(given) if next(chosen) else leaf)
        return execute([subject.form.text], False, operands)

    leaves = [leaf.detach() if torch.is_tensor(leaf) else leaf for leaf in trees.leaves(sample)]
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
    # Two sizes that happen to be equal must not be taken for one.
    with importlib.import_module("torch.fx.experimental._config").patch(use_duck_shape=False), torch.no_grad():
        module = make_fx(run, table, tracing_mode="symbolic")(*(one for one, used in zip(leaves, is_input) if used))
    module.graph.eliminate_dead_code()
    return module.graph, [text for text, used in zip(texts, is_input) if used]


def _sample_to_trace(subject: Subject) -> Sample:
    """The one with the fewest sizes of 1, which a trace takes for fixed."""
    return min(subject.samples, key=lambda one: sum(size < 2 for each in trees.tensors(one) for size in each.shape))


def _leaf_texts(value: Any, text: str) -> Iterator[str]:
    if trees.is_leaf(value):
        yield text
    for at, child in enumerate(trees.children(value)):
        yield from _leaf_texts(child, f"{text}[{(trees.keys(value) or range(at + 1))[at]!r}]")


def _conditions(subject: Subject, operators: list[Any]) -> tuple[str, ...]:
    """A trace holds the settings that it was made with, so other settings must keep the original call."""
    conditions = []
    is_elementwise = all(torch.Tag.pointwise in getattr(one, "tags", ()) or _name(one) in _NO_AXES for one in operators)
    for at, (operand, value) in enumerate(zip(subject.form.operands, subject.values)):
        if subject.is_literal(at):
            continue
        if torch.is_tensor(value):
            conditions += [] if is_elementwise else [f"{operand}.dim() == {value.dim()}"]
        elif trees.tensors(value) or (subject.varies(at) and not trees.is_leaf(value)):
            is_display = hasattr(subject.operation.holes[at + (subject.form.function == hole(0))], "elts")
            conditions += [] if is_display else [f"len({operand}) == {len(value)}"]
        elif value is None or isinstance(value, bool):
            conditions.append(f"{operand} is {value}")
        elif isinstance(value, (int, float, str, tuple, list)) and not subject.varies(at):
            conditions.append(f"{operand} == {_literal(value)}")
    return tuple(conditions)


def _literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, torch.dtype):
        return str(value).replace("torch.", "{torch}.")
    if value is None or isinstance(value, (bool, int, float, str, tuple, list)):
        return repr(tuple(value) if isinstance(value, torch.Size) else value).replace("{", "{{").replace("}", "}}")
    raise _NotPublic


def _name(target: Any) -> str:
    return str(target.__name__).partition(".")[0]


def _are_all(nodes: Any, name: str) -> bool:
    return all(node.op == "call_function" and _name(node.target) == name for node in nodes)


def _uses(node: Any) -> int:
    operands: list[Any] = []
    for user in node.users:
        torch.fx.node.map_arg((user.args, user.kwargs), operands.append)
    return operands.count(node)


class _Writer:
    """Writes a graph as one expression. A value that is used twice gets a line and a name of its own."""

    def __init__(self, subject: Subject, inputs: list[str]) -> None:
        self._subject, self._inputs = subject, iter(inputs)
        self._codes: dict[Any, _Code] = {}
        floats = [
            subject.form.operands[at] for at in subject.where(lambda one: type(one) is float) if subject.varies(at)
        ]
        self._floats = {evaluate(operand, _sample_to_trace(subject)): operand for operand in floats}
        """A float that varies is a constant in the trace. It is known there by its value."""

    def lines(self, graph: Any) -> list[str]:
        lines: list[str] = []
        for node in graph.nodes:
            if node.op == "placeholder":
                self._codes[node] = _Code(next(self._inputs))
            elif node.op == "output":
                return [*lines, ", ".join(self._code(one).text for one in node.args[0])]
            elif node.op != "call_function":
                raise _NotPublic
            else:
                self._codes[node] = code = self._call(_name(node.target), node)
                if _uses(node) > 1 and (code.text.endswith(")") or code.precedence < _ATOM):
                    self._codes[node] = _Code(f"{{part{len(lines)}}}")
                    lines.append(f"{self._codes[node].text} = {code.text}")
        raise _NotPublic

    def _code(self, value: Any) -> _Code:
        if isinstance(value, torch.fx.Node):
            return self._codes[value]
        if isinstance(value, (list, tuple)):
            return _Code(f"[{', '.join(self._code(item).text for item in value)}]")
        if type(value) is float and value in self._floats:
            return _Code(self._floats[value])
        tensor = self._subject.tensor
        if isinstance(value, torch.device):
            return _Code(f"{tensor}.device" if tensor else "None")
        if tensor and value is trees.tensors(self._subject.values)[0].dtype:
            return _Code(f"{tensor}.dtype")
        return _Code(_literal(value), _SIGNED if isinstance(value, (int, float)) else _ATOM)

    def _call(self, name: str, node: Any) -> _Code:
        arguments = [self._code(one) for one in node.args]
        keywords = {key: self._code(one) for key, one in node.kwargs.items() if key not in _IDLE_KEYWORDS}
        first = arguments[0].within(_ATOM) if arguments else ""
        if name in _NO_OPS or (name == "scalar_tensor" and _are_all(node.users, "where")):
            return arguments[0]
        if name == "add" and node.args[0] == 0 and not keywords:
            return arguments[1]
        if name == "rsub" and len(arguments) == 2 and not keywords:
            name, arguments = "sub", arguments[::-1]
        if name in _INFIX and len(arguments) == 2 and not keywords:
            sign, precedence = _INFIX[name]
            left, right = arguments[0].within(precedence or 1), arguments[1].within(precedence + 1)
            return _Code(f"{left} {sign} {right}", precedence)
        if name == "neg":
            return _Code(f"-{first}", _SIGNED)
        if name == "sym_size":
            return _Code(f"{first}.shape[{arguments[1].text}]")
        if node.target is operator.getitem:
            return _Code(f"{first}[{arguments[1].text}]")
        if name == "slice":
            return _Code(f"{first}[{self._slice(*node.args[1:])}]")
        if name in ("_to_copy", "convert_element_type"):
            return _Code(f"{first}.to({keywords.get('dtype', arguments[-1]).text})")
        if name == "iota" and (node.kwargs["start"], node.kwargs["step"]) == (0, 1):
            name, keywords = "arange", {key: keywords[key] for key in ("dtype", "device")}
        return self._public_call(_PUBLIC_NAMES.get(name, name), node, arguments, keywords)

    def _slice(self, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1) -> str:
        is_open = stop is None or (isinstance(stop, int) and stop >= 2**62)
        bounds = [self._code(start).text if start else "", "" if is_open else self._code(stop).text]
        part = ":".join(bounds if step == 1 else [*bounds, str(step)])
        return ", ".join([*[":"] * axis, part] if axis >= 0 else ["...", part, *[":"] * (-axis - 1)])

    @staticmethod
    def _public_call(name: str, node: Any, arguments: list[_Code], keywords: dict[str, _Code]) -> _Code:
        if name == "pad":
            keywords, arguments = ({"value": arguments[2]} if arguments[2:] else {}), arguments[:2]
        elif name.endswith("softmax"):
            arguments = arguments[:2]
        texts = [one.text for one in arguments]
        texts += [f"{key}={one.text}" for key, one in keywords.items() if one.text != "None"]
        has_receiver = bool(node.args) and torch.is_tensor(getattr(node.args[0], "meta", {}).get("val"))
        if name.startswith("_"):
            raise _NotPublic
        if has_receiver and name != "where" and callable(getattr(torch.Tensor, name, None)):
            return _Code(f"{arguments[0].within(_ATOM)}.{name}({', '.join(texts[1:])})")
        for module, template in ((torch, "{torch}"), (torch.nn.functional, "{F}")):
            if hasattr(module, name):
                return _Code(f"{template}.{name}({', '.join(texts)})")
        raise _NotPublic
