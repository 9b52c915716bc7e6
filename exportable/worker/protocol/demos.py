"""What `init` learns from running a demo, and from rehearsing the export script that it writes."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

INPUTS = "inputs.pt"
"""The recorded inputs. This and the next three are files in the folder that the jobs of one `init` share."""
SAMPLES = "samples.pt"
"""The export's example, and then the recorded inputs that fit its axes."""
WEIGHTS = "weights.pt"
EXPECTED = "expected.pickle"
"""What the demo's model held and gave at its first call."""
_SECRET = re.compile(r"(TOKEN|KEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)


def secrets() -> dict[str, str]:
    """The values of environment variables that must stay out of a script, each with its variable's name."""
    return {os.environ[name]: name for name in os.environ if _SECRET.search(name) and len(os.environ[name]) >= 8}


class Spelled(NamedTuple):
    """An expression, with the import statements that it needs."""

    text: str
    imports: list[str]


class Value(NamedTuple):
    """What a variable held when a statement came to read it."""

    spelled: Spelled | None
    is_scalar: bool
    options: dict[str, Spelled]
    """Of parsed command-line arguments: each one, by its name."""


class Step(NamedTuple):
    """A statement that ran, as it first did."""

    line: int
    values: dict[str, Value]
    builds: bool = False
    """The model was constructed, or given weights, while it ran."""
    runs_a_model: bool = False


class Origin(NamedTuple):
    """The innermost function, or top level of a file, under which the model was both built and called."""

    path: str
    module: str
    """The name under which the file can be imported. Empty where that would run the demo."""
    package: str
    function_line: int
    """0 for the top level."""
    steps: list[Step]
    """The last is the one that leads to the call."""
    expression: str
    """Gives the model at that last step."""


class Call(NamedTuple):
    """How the demo calls its model."""

    name: str
    """`Class.method`"""
    method: str
    place: int
    """Which of the models that are called under this name, from 1."""
    arguments: Spelled
    """What stands between the parentheses, with each tensor as its input's name."""
    inputs: list[str]
    is_plain: bool
    """`forward` takes just the inputs, first and under these names."""
    outputs: list[str]
    selection: list[str]
    """Where the result holds more than tensors: the parts to keep, as `[0]` or `.logits`."""
    device: str
    definition: tuple[str, str]
    """The file and the qualified name of the class, or of the method if it is not `forward`."""


class Demo(NamedTuple):
    call: Call
    origin: Origin | None
    import_folders: list[str]
    """What the demo needs on `sys.path`, seen from its working folder."""
    others: list[str]
    """The other calls, each with a few words."""
    notes: list[str]
    exporters: list[str]
    """Those that this Python has, the preferred first."""
    has_dynamo_flag: bool
    takes_named_shapes: bool
    """`dynamic_shapes` may hold strings."""


class Range(NamedTuple):
    least: int
    most: int | None
    step: int


class Rehearsal(NamedTuple):
    """Of a script that does what the demo did."""

    needs_weights: bool
    """It does so only with the demo's weights loaded from a file."""
    needs_eval: bool
    """It leaves the model in training mode."""
    shapes: dict[str, dict[int, str]]
    """For each input, the name or formula of each dynamic dimension."""
    ranges: dict[str, Range]
    notes: list[str]
