"""What a watched run of the model showed. A run can refute or support a rewrite, but proves no identity."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from exportable.worker.protocol.respellings import Respelling
from exportable.worker.protocol.terms import Term

Span = tuple[int, int, int, int]
"""An expression's `lineno`, `col_offset`, `end_lineno` and `end_col_offset`, as `ast` gives them."""


class Seen(NamedTuple):
    """One expression, over every eager run at the example and at the probes."""

    types: frozenset[str]
    """Out of tensor, int, float, bool, none, shape (`torch.Size`), sequence, array (NumPy), module and other."""
    varies: bool = False
    """A number, truth value, shape or sequence of numbers that differed between inputs.

    Differing between the calls within one run, as a shared helper's arguments do, is not varying.
    """
    traced: bool = False
    """A Python number, or a sequence of them, that holds a tensor while the TorchScript exporter traces."""
    values: tuple[object, ...] = ()
    """Up to eight distinct values of a number, truth value, string or sequence of numbers."""
    minimum: float | None = None
    """The least value of a number."""
    ranks: frozenset[int] = frozenset()
    dtypes: frozenset[str] = frozenset()
    """Names without the `torch.` prefix."""
    sizes: tuple[int | None, ...] | None = None
    """For a tensor or shape of one rank: each size that was always the same, and None for the others."""
    dynamic_axes: frozenset[int] = frozenset()
    """The axes of a tensor, or the positions in a shape or sequence, that differed between inputs."""
    finite: bool = True
    """No infinity or NaN was seen in a tensor."""
    classes: tuple[str, ...] = ()
    """For a module or another object: its class and the bases, as `module.qualname`."""
    called_with: Seen | None = None
    """For a call that built a module: that module's first argument, if the model ran it."""
    terms: tuple[tuple[Term | None, ...], ...] = ()
    """How an integer, a sequence of them or a tensor's shape follows the dynamic axes, however it was worked out.

    There is a row for each of the first few times that one call of the model evaluated the expression, with a term for
    each number. A term gave that number in every run. It is None where none was found, as for a number that the
    inputs' values decide. There are no rows for what never changed.
    """


class FileRun(NamedTuple):
    """What ran in one file. Positions are those of the text that was run."""

    expressions: Mapping[Span, Seen] = MappingProxyType({})
    """Expressions evaluated while the model was called, and calls that built a module at any time."""
    functions: frozenset[int] = frozenset()
    """The `def` lines of the functions that ran while the model was called."""
    scripted: frozenset[int] = frozenset()
    """The `def` lines of those that the export compiles with TorchScript."""
    lines: frozenset[int] = frozenset()
    """The first lines of the statements that ran while the model was called."""
    blamed: frozenset[int] = frozenset()
    """Lines that an exporter error, a guard, a failing node or a target's refusal leads to, at any stack depth."""
    entry_axes: tuple[tuple[int, str, str, Mapping[str, int]], ...] = ()
    """The first line of a `forward`, an axis's trouble, its name, and where it is in each parameter."""
    respellings: tuple[Respelling, ...] = ()
    """Other spellings of operations that no fix cured, the better ones first. Only `fix --script` looks for them."""
    constant_reads: frozenset[int] = frozenset()
    """If dynamo stopped for want of a value: the lines where Python reads only tensors that no input reaches."""
    asked_checks: tuple[tuple[int, str], ...] = ()
    """The line at which an operator made a test that dynamo could not decide, and what held there on every probe."""


class Observations(NamedTuple):
    """One export call of the user's script, as it was watched."""

    exporter: str
    """`torchscript` or `dynamo`."""
    opset: int | None
    files: Mapping[Path, FileRun]
    """By resolved path."""
    error: str = ""
    """The exporter's or the runtime's message, if the export failed or the graph did not load."""
    sets_onnx_flag: bool = True
    """Whether `torch.onnx.is_in_onnx_export()` is true in this export.

    It is not in `torch.export.export`, or in the dynamo exporter of torch 2.6.
    """
    captured_strictly: bool = False
    """The dynamo exporter fell back on its strict capture, where that test is false too. A fix may end the need."""
    may_select: bool = True
    """False if dynamo stopped for want of a value, and no tensor's size depends on a mask that the inputs decide."""
    takes_arrays: bool = False
    """The model fails on the script's tensors, so it was called with NumPy arrays, except as during export."""
    has_unprobed_sizes: bool = False
    """Some result of the model changes only at sizes that are served, and too large to probe."""
