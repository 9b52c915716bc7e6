"""Other ways to write an operation. Each is only a guess, until it has given the same results and has exported."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import textwrap
from typing import Any, Callable, Iterator, NamedTuple

import torch

from ...model import trees
from .miniature import evaluate
from .operations import Form, Operation
from .recording import Samples

_AXES = ("dim", "dims", "axis", "dim0", "dim1", "dim2", "start_dim", "end_dim", "dimension", "source", "destination")
_SYNONYMS = {".view": ".reshape", ".view_as": ".reshape_as", ".expand": ".broadcast_to"}
_WRITE = re.compile(r"\{0\}(?:\[(?P<index>.*)\])? (?P<sign>\S*)= (?P<value>\{\d+\})")
_CHANGES_NO_ALIAS = "no other name for this tensor is read after the write"
_SAME_TYPES = "the operands have these types in every export"


class Spelling(NamedTuple):
    title: str
    lines: tuple[str, ...]
    """Templates. The last takes the operation's place, and any others come before its statement."""
    conditions: tuple[str, ...] = ()
    """What must hold for it to be the same as the original. The export guard tests that."""
    assumes: str = ""
    scripts: bool = False
    """Whether TorchScript is known to compile it."""

    @property
    def length(self) -> int:
        return sum(map(len, (*self.lines, *self.conditions)))


class Subject:
    """An operation in one form, with the values that it was given."""

    def __init__(self, operation: Operation, form: Form, samples: Samples) -> None:
        self.operation, self.form, self.samples = operation, form, samples
        self.values = [evaluate(operand, samples[0]) for operand in form.operands]
        """Of each operand, on the example."""

    def where(self, test: Callable[[Any], Any]) -> list[int]:
        """The positions of the operands whose value passes a test."""
        return [at for at, value in enumerate(self.values) if test(value)]

    def varies(self, at: int) -> bool:
        """Whether an operand holds numbers that differ between the probes."""
        found = (trees.leaves(evaluate(self.form.operands[at], sample)) for sample in self.samples)
        return len({tuple(leaf for leaf in leaves if not torch.is_tensor(leaf)) for leaves in found}) > 1

    def is_literal(self, at: int) -> bool:
        return self.operation.is_literal(self.form.operands[at])

    def wrapped(self, positions: list[int], pattern: str) -> str:
        """The operation, with each of these operands put in the place of the pattern's `$`."""
        return self.form.with_operands({at: pattern.replace("$", self.form.operands[at]) for at in positions}).text

    @property
    def tensor(self) -> str:
        """The first tensor among the operands. Empty where there is none."""
        for operand, value in zip(self.form.operands, self.values):
            if torch.is_tensor(value):
                return operand
            if isinstance(value, (list, tuple)) and value and torch.is_tensor(value[0]):
                return f"{operand}[0]"
        return ""


def respellings(operation: Operation, samples: Samples) -> list[Spelling]:
    """Each once, the shortest first."""
    found = _changed(Subject(operation, operation.form, samples))
    if functional := functional_form(operation, samples):
        subject, condition = functional
        for one in [Spelling("Call the layer's function", (subject.form.text,)), *_changed(subject)]:
            found.append(one._replace(conditions=(condition, *one.conditions), scripts=False))
    changed = (one for one in dict.fromkeys(found) if one.lines != (operation.form.text,))
    return sorted(changed, key=lambda one: one.length)


def _changed(subject: Subject) -> list[Spelling]:
    found: list[Spelling] = []
    for change in _CHANGES:
        with contextlib.suppress(Exception):  # the operands can be anything, and then this change is not for them
            found.extend(change(subject))
    return found


def functional_form(operation: Operation, samples: Samples) -> tuple[Subject, str] | None:
    """`self.soft(x)` as `F.softmax(x, self.soft.dim)`, with the test that the layer is of this class.

    It is read from the layer's own `forward`, where that is one call, so it holds for any settings of the layer.
    """
    form = operation.form
    layer = evaluate(form.function, samples[0]) if form.function.startswith("{") else None
    if not isinstance(layer, torch.nn.Module) or type(layer) is not getattr(torch.nn, type(layer).__name__, None):
        return None
    if layer._forward_hooks or layer._forward_pre_hooks or any(form.prefixes):
        return None
    source = textwrap.dedent(inspect.getsource(type(layer).forward))
    function: Any = ast.parse(source).body[0]
    body = [one for one in function.body if not isinstance(one, ast.Assert) and not _is_docstring(one)]
    call = body[0].value if isinstance(body[0], ast.Return) else None
    names = [one.arg for one in function.args.args]
    if not isinstance(call, ast.Call) or len(names) != len(form.operands) + 1:
        return None
    holes = {"F": "{F}", "torch": "{torch}", **dict(zip(names, (form.function, *form.operands)))}

    def template(node: ast.expr) -> str:
        text = ast.get_source_segment(source, node) or ""
        return re.sub(r"(?<![.\w])\w+", lambda word: holes.get(word[0], word[0]), text)

    keywords = [one for one in call.keywords if one.arg and not one.arg.startswith("_")]
    operands = [*map(template, call.args), *(template(one.value) for one in keywords)]
    prefixes = [*("" for _ in call.args), *(f"{one.arg}=" for one in keywords)]
    callee = template(call.func)
    receiver, _, method = callee.rpartition(".")
    if receiver in form.operands:
        callee, operands, prefixes = f".{method}", [receiver, *operands], ["", *prefixes]
    condition = f"type({form.function}) is {{nn}}.{type(layer).__name__}"
    with contextlib.suppress(Exception):  # it may read a name of torch's own module
        return Subject(operation, Form(tuple(operands), "", callee, tuple(prefixes)), samples), condition
    return None


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _signatures(subject: Subject) -> list[dict[str, Any]]:
    """For each overload of the function that is called: its parameters in order, with their defaults."""
    function = subject.form.function
    if not function:
        return []
    callee = None if function.startswith(".") else evaluate(function, subject.samples[0])
    if inspect.isfunction(callee):
        return [{name: one.default for name, one in inspect.signature(callee).parameters.items()}]
    operator = getattr(torch.ops.aten, getattr(callee, "__name__", function[1:]), None)
    schemas = [getattr(operator, name)._schema for name in operator.overloads()] if operator else []
    return [{one.name: one.default_value for one in schema.arguments} for schema in schemas]


def _parameter_names(subject: Subject) -> list[set[str]]:
    """What each operand may be called."""
    signatures = [list(one) for one in _signatures(subject) if one]
    names = []
    for at, prefix in enumerate(subject.form.prefixes or ("",) * len(subject.values)):
        # `x.permute(0, 2, 1)` spreads its last parameter over several operands.
        by_position = {one[min(at, len(one) - 1)] for one in signatures}
        names.append({prefix.rstrip("=")} if prefix else by_position)
    return names


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _are_integers(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and bool(value) and all(type(item) is int for item in value)


def _positive_axes(subject: Subject) -> Iterator[Spelling]:
    """`x.flip(-1)` as `x.flip(x.dim() - 1)`."""
    names, tensor = _parameter_names(subject), subject.tensor
    negative = subject.where(lambda one: (type(one) is int and one < 0) or (_are_integers(one) and min(one) < 0))
    axes = [at for at in negative if names[at].intersection(_AXES)]
    for added in (0, 1) if axes and tensor else ():  # `stack` and `unsqueeze` count the axis that they add
        rank = f"({tensor}.dim() + 1)" if added else f"{tensor}.dim()"
        new = {}
        for at in axes:
            operand, value = subject.form.operands[at], subject.values[at]
            if type(value) is not int:
                new[at] = f"[{{axis}} % {rank} for {{axis}} in {operand}]"
            elif not subject.is_literal(at):
                new[at] = f"{operand} % {rank}"
            else:
                new[at] = f"{tensor}.dim() - {-value - added}" if value + added else f"{tensor}.dim()"
        yield Spelling("Count the axis from the front", (subject.form.with_operands(new).text,), scripts=True)


def _explicit_axes(subject: Subject) -> Iterator[Spelling]:
    """`x[..., [0, 2]] = y` as `x[:, :, [0, 2]] = y`. Only the right number of colons gives the same results."""
    ellipses = subject.where(lambda value: value is Ellipsis)
    if ellipses and subject.form.frame:
        rank = subject.values[0].dim()
        for count in range(1, rank):
            text = subject.wrapped(ellipses, ", ".join([":"] * count))
            yield Spelling("Name the axis", (text,), (f"{subject.tensor}.dim() == {rank}",), scripts=True)


def _explicit_defaults(subject: Subject) -> Iterator[Spelling]:
    """`x.flatten(1)` as `x.flatten(1, end_dim=x.dim() - 1)`, and `x.std()` with all its axes listed."""
    given, tensor = {name for names in _parameter_names(subject) for name in names}, subject.tensor
    for signature in _signatures(subject) if tensor else ():
        for name, default in signature.items():
            if name not in _AXES or name in given:
                continue
            is_negative = type(default) is int and default < 0
            value = f"{tensor}.dim() - {-default}" if is_negative else f"list(range({tensor}.dim()))"
            yield Spelling("Name the axis", (subject.form.with_keyword(name, value).text,))


def _out_of_place(subject: Subject) -> Iterator[Spelling]:
    """`x.clamp_(0)` as `x = x.clamp(0)`, or as `x.copy_(x.clamp(0))`."""
    form, title = subject.form, "Work out of place"
    flags = [
        at for at, names in enumerate(_parameter_names(subject)) if "inplace" in names and subject.values[at] is True
    ]
    if flags:
        yield Spelling(title, (subject.wrapped(flags, "False"),), assumes=_CHANGES_NO_ALIAS, scripts=True)
    if not re.fullmatch(r"\.\w*[^_]_", form.function):
        return
    new, target = form._replace(function=form.function[:-1]).text, subject.operation.holes[0]
    if not subject.operation.is_statement:
        yield Spelling(title, (new,), assumes=_CHANGES_NO_ALIAS, scripts=True)
    elif isinstance(target, ast.Name):  # `x[[0, 2]].clamp_()` writes to a copy, so it must not be assigned back
        yield Spelling(title, (f"{form.operands[0]} = {new}",), assumes=_CHANGES_NO_ALIAS, scripts=True)
    yield Spelling(title, (f"{form.operands[0]}.copy_({new})",), scripts=True)


def _writes_out_of_place(subject: Subject) -> Iterator[Spelling]:
    """`x += y` as `x = x + y`, and `x[mask] = y` as `x = torch.where(mask[..., None], y, x)`."""
    form = subject.form
    write = _WRITE.fullmatch(form.frame) if subject.operation.is_statement else None
    if write is None:
        return
    index, sign, value = write["index"], write["sign"], write["value"]
    is_name = isinstance(subject.operation.holes[0], ast.Name)
    frames = []
    if index is None:
        frames.append(f"{{0}} = {{0}} {sign} {value}")
    elif sign:
        frames.append(f"{{0}}[{index}] = {{0}}[{index}] {sign} {value}")
    elif torch.is_tensor(subject.values[-1]):
        frames.append(f"{{0}}[{index}] = {value}.expand_as({{0}}[{index}])")
    if is_name and index == "{1}" and torch.is_tensor(subject.values[1]):
        new = f"{{0}} {sign} {value}" if sign else value
        spare = subject.values[0].dim() - subject.values[1].dim()
        mask = f"{{1}}[...{', None' * spare}]" if spare > 0 else "{1}"
        if subject.values[1].dtype == torch.bool:
            frames.append(f"{{0}} = {{{{torch}}}}.where({mask}, {new}, {{0}})")
        elif not sign:
            frames.append(f"{{0}} = {{0}}.index_put(({{1}},), {value})")
    if is_name and index is not None:
        frames.append(f"{{0}} = {{0}}.clone()\n{form.frame}")
    for frame in frames:
        text = form._replace(frame=frame).text
        # With other ranks, the mask would line up with other axes.
        ranks = (f"{form.operands[0]}.dim() == {form.operands[1]}.dim() + {spare}",) if ".where(" in frame else ()
        conditions = tuple(one.replace(" + 0", "") for one in ranks)
        yield Spelling("Work out of place", (text,), conditions, _CHANGES_NO_ALIAS if "{0} =" in frame else "")


def _plain_constants(subject: Subject) -> Iterator[Spelling]:
    """`F.pad(x, p, value=n)` with `float(n)`. The tracer makes tensors of sizes, and of the defaults of `forward`."""
    patterns = {}
    for at, value in enumerate(subject.values):
        if subject.is_literal(at) or subject.varies(at):
            continue
        if type(value) in (bool, int, float):
            patterns[at] = f"{type(value).__name__}({subject.form.operands[at]})"
        elif _are_integers(value):
            patterns[at] = f"[int({{size}}) for {{size}} in {subject.form.operands[at]}]"
    for new in [*({at: text} for at, text in patterns.items()), patterns]:
        text = subject.form.with_operands(new).text
        yield Spelling("Pass a plain constant", (text,), assumes="this argument is the same for every input")


def _detached_constants(subject: Subject) -> Iterator[Spelling]:
    """`x * self.scale.data`, for a tensor that needs a gradient and is no parameter of the model."""
    tensors = subject.where(lambda value: torch.is_tensor(value) and value.requires_grad)
    constants = []
    for at in tensors:
        found = [evaluate(subject.form.operands[at], sample) for sample in subject.samples]
        if len(found) > 1 and all(one is found[0] for one in found):
            constants.append(at)
    # The tracer would record a `detach()`, and refuse its operand all the same.
    yield Spelling(
        "Detach the constant", (subject.wrapped(constants, "$.data"),), assumes="no input reaches this tensor"
    )


def _sizes_as_tensors(subject: Subject) -> Iterator[Spelling]:
    """`x.clamp(0, n)` as `x.clamp(x.new_full((), 0), x.new_full((), n))`, where ONNX wants a constant or a tensor."""
    numbers = subject.where(_is_number)
    sizes = [at for at in numbers if subject.varies(at)]
    patterns = ["{torch}.scalar_tensor($)", "{torch}.full((), $)"]
    if subject.tensor:
        patterns.insert(0, f"{subject.tensor}.new_full((), $)")
    for positions in (sizes, numbers) if sizes else ():
        for pattern in patterns:
            yield Spelling("Pass the size as a tensor", (subject.wrapped(positions, pattern),))


def _sizes_moved_out(subject: Subject) -> Iterator[Spelling]:
    """`F.pad(x, p, value=n)` from its results at 0 and at 1. Many operations are linear in such an argument."""
    title, assumes = "Take the size out of the call", "the result is linear in this argument, as it was on the probes"
    if subject.operation.is_statement or not subject.form.function:
        return
    for at in filter(subject.varies, subject.where(_is_number)):
        size, at_zero, at_one = subject.form.operands[at], subject.wrapped([at], "0.0"), subject.wrapped([at], "1.0")
        yield Spelling(title, (f"{at_one} * {size}",), assumes=assumes)
        yield Spelling(title, (f"{{base}} = {at_zero}", f"{{base}} + ({at_one} - {{base}}) * {size}"), assumes=assumes)


def _common_type(subject: Subject) -> Iterator[Spelling]:
    """`a * mask` as `a * mask.to(a.dtype)`. torch promotes types by itself, and ONNX does not."""
    tensors, title = subject.where(torch.is_tensor), "Convert the operand first"
    for chosen in tensors:
        dtype, operand = subject.values[chosen].dtype, subject.form.operands[chosen]
        others = [at for at in tensors if subject.values[at].dtype != dtype]
        # Only towards the type that torch would work in. The other way loses digits.
        others = [at for at in others if torch.promote_types(subject.values[at].dtype, dtype) == dtype]
        for positions in [others, others[-1:]]:
            yield Spelling(title, (subject.wrapped(positions, f"$.to({operand}.dtype)"),), assumes=_SAME_TYPES)
    for dtype, pattern in ((torch.uint8, "$.bool()"), (torch.int32, "$.long()")):  # as masks and indices
        positions = [at for at in tensors if subject.values[at].dtype == dtype]
        yield Spelling(title, (subject.wrapped(positions, pattern),), assumes=_SAME_TYPES)


def _plain_layout(subject: Subject) -> Iterator[Spelling]:
    """`x.view(...)` as `x.reshape(...)`, and `f(x)` as `f(x.contiguous())`."""
    form, title = subject.form, "Work on a plain copy"
    if form.function in _SYNONYMS:
        yield Spelling(title, (form._replace(function=_SYNONYMS[form.function]).text,), scripts=True)
    if not subject.operation.is_statement and not form.function.endswith("_"):
        strided = subject.where(lambda value: torch.is_tensor(value) and not value.is_contiguous())
        yield Spelling(title, (subject.wrapped(strided, "$.contiguous()"),), scripts=True)


_CHANGES = (
    _positive_axes,
    _explicit_axes,
    _explicit_defaults,
    _out_of_place,
    _writes_out_of_place,
    _plain_constants,
    _detached_constants,
    _sizes_as_tensors,
    _sizes_moved_out,
    _common_type,
    _plain_layout,
)
