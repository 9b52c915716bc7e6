"""What the user asked to have run, checked before any process starts."""

from __future__ import annotations

import ast
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from exportable.config.discovery import resolved
from exportable.errors import ExportableError
from exportable.worker.protocol.jobs import Input, Model, Script, Setup

DEFAULT_TIMEOUT = 1800.0
DTYPES = ("float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")

_AXIS = re.compile(r"([^=\s]+)=(\d+):(\d*)(?::(\d+))?")
_UNBOUNDED = 2**31
_CONSTANT = re.compile(r"\s*([^\W\d]\w*)\s*=(.*)", re.DOTALL)
_INPUT = re.compile(r"(\w+):(\w+)\[(.*)\]")
_SIZE = re.compile(r"(?:([A-Za-z_]\w*)=)?(\d+)")
_WINDOWS_WORD = re.compile(r"""'([^']*)'(?!\S)|(?:"[^"]*"|[^\s"])+""")
_INTERPRETER = re.compile(r"python[\d.]*(\.exe)?")


@dataclass(frozen=True)
class Request:
    """The values of the command line's flags, as typed. Give `script`, or `model` with `inputs`."""

    script: str | None = None
    """`export.py --ckpt a.pth`, or `-m package.export ...`."""
    model: str | None = None
    """`nets.unet:UNet(3, 2)`, or a method: `net:Tagger().predict`."""
    inputs: tuple[str, ...] = ()
    """`x:float32[batch=2,3,h=64,w=64]`, one for each tensor argument, and `beam=4` for a constant."""
    axes: tuple[str, ...] = ()
    """`NAME=MIN:MAX[:STEP]`. An empty MAX sets no limit."""
    python: str | None = None
    timeout: float | None = None
    """Seconds for each run of the script."""
    tolerance: float | None = None
    output: Path | None = None
    """Where a confirmed graph is kept."""
    exporter: str | None = None
    """With `model`: `torchscript` or `dynamo`. None leaves the choice to torch."""
    opset: int | None = None
    """With `model`: the opset. None leaves the choice to torch."""
    directory: Path = field(default_factory=Path.cwd)
    """The working directory of the script."""
    minimal: bool = False
    """Keep only the fixes that the verdict needs."""
    samples: tuple[str, ...] = ()
    """Real inputs to probe with: `inputs.pt`, `inputs.npz` or `tests.data:batches()`."""
    fix_script: bool = False
    """Let the fixes edit the export script too."""
    provider: str | None = None
    """The execution provider on which ONNX Runtime runs the probes. None is the CPU."""
    budget: float | None = None
    """Seconds for all runs together. After that, the result is the best so far."""
    keep_unconfirmed: bool = False
    """With `output`: keep a graph that is not confirmed too, marked as such."""
    optimization: str | None = None
    """ONNX Runtime's level of graph optimisation: `all`, `extended`, `basic` or `none`. None is its default."""
    against: str | None = None
    """A git revision, or a folder with a copy of the project. The model there is the reference."""


def setup_for(request: Request) -> Setup:
    """The request in the worker's terms. Raises `ExportableError` for a malformed one."""
    for name, value in (
        ("--timeout", request.timeout),
        ("--budget", request.budget),
        ("--tolerance", request.tolerance),
    ):
        if value is not None and not (value > 0 and math.isfinite(value)):
            raise ExportableError(f"{name} must be a positive number, not {value:g}")
    if request.output and (request.output.is_dir() or not request.output.absolute().parent.is_dir()):
        raise ExportableError(f"--output must name a file in a folder that exists, not {request.output}")
    if request.keep_unconfirmed and not request.output:
        raise ExportableError("--keep-unconfirmed needs --output, to say where")
    if request.fix_script and request.model:
        raise ExportableError("--fix-script goes with --script; --model has no script to edit")
    if request.against == "":
        raise ExportableError("--against takes a git revision, such as HEAD, or a folder")
    axes = dict(map(_axis, request.axes))
    samples = [_samples(spec, request.directory) for spec in request.samples]
    directory = str(request.directory.absolute())
    return Setup(
        _program(request),
        directory,
        axes,
        request.tolerance,
        samples=samples,
        provider=request.provider,
        optimization=request.optimization,
    )


def _samples(spec: str, directory: Path) -> str:
    if os.path.isfile(directory / spec):
        return str((directory / spec).absolute())
    if not all(part.strip() for part in spec.partition(":")):
        raise ExportableError(f"--samples takes a file or MODULE:EXPRESSION, and there is no file {spec}")
    return spec


def _program(request: Request) -> Script | Model:
    if request.script and request.model:
        raise ExportableError("give --script or --model, not both")
    if request.script:
        if request.inputs:
            raise ExportableError("--input goes with --model; a script brings its own inputs")
        return Script(script_words(request.script, request.directory, "--script"))
    if not request.model:
        raise ExportableError("nothing to run: give --script, or --model with --input")
    return _model(request, request.model)


def main_file(request: Request) -> Path | None:
    """The file that `--script` runs. None with `--model`."""
    program = _program(request)
    if not isinstance(program, Script):
        return None
    name = program.words[1].replace(".", "/") + ".py" if program.words[0] == "-m" else program.words[0]
    return resolved(request.directory / name)


def interpreter(request: Request) -> str:
    """The Python that runs the model: the one named, else the active environment's, else this one."""
    if request.python:
        if found := shutil.which(os.path.expanduser(request.python)):
            return os.path.abspath(found)  # not resolved: a virtual environment's python is a link
        raise ExportableError(f"--python: {request.python} is not an executable")
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        # Conda's base environment is active in every shell, so it says nothing about this project.
        if variable == "CONDA_PREFIX" and os.environ.get("CONDA_DEFAULT_ENV") == "base":
            continue
        for inner in ("bin/python", "Scripts/python.exe", "python.exe"):
            if os.environ.get(variable) and (path := Path(os.environ[variable], inner)).is_file():
                return str(path)
    return sys.executable


def command_line(words: Sequence[str]) -> str:
    """The words, quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def script_words(script: str, directory: Path, flag: str) -> list[str]:
    """A Python command line without its interpreter, as `flag` gave it."""
    try:
        words = [script] if os.path.isfile(directory / script) else _words(script, windows=os.name == "nt")
    except ValueError as error:
        raise ExportableError(f"{flag}: {error}") from None
    if words and _INTERPRETER.fullmatch(words[0]):
        words = words[1:]
    if not words or words == ["-m"]:
        raise ExportableError(f"{flag} names no file or module")
    if words[0] != "-m" and not os.path.isfile(directory / words[0]):
        raise ExportableError(f"{flag}: there is no file {words[0]}")
    if words[0].endswith(".ipynb"):
        raise ExportableError(f"{flag} cannot run a notebook; `jupyter nbconvert --to script {words[0]}` converts it")
    return words


def _words(command: str, *, windows: bool) -> list[str]:
    """The words of a command, without their quotes.

    On Windows a backslash is part of a path, and so is an apostrophe inside a word.
    """
    if not windows:
        return shlex.split(command)
    if '"' in _WINDOWS_WORD.sub("", command):
        raise ValueError("No closing quotation")
    return [word[0].replace('"', "") if word[1] is None else word[1] for word in _WINDOWS_WORD.finditer(command)]


def _axis(text: str) -> tuple[str, tuple[int, int, int]]:
    match = _AXIS.fullmatch(text)
    if not match:
        raise ExportableError(f"--axis takes NAME=MIN:MAX or NAME=MIN:MAX:STEP, not {text!r}")
    least, most, step = int(match[2]), int(match[3] or _UNBOUNDED), int(match[4] or 1)
    if least > most or step == 0:
        raise ExportableError(f"--axis {text} holds no size")
    return match[1], (least, most, step)


def _model(request: Request, spec: str) -> Model:
    module, _, expression = spec.partition(":")
    if not module or not expression.strip():
        raise ExportableError(f"--model takes MODULE:EXPRESSION, such as 'nets.unet:UNet(3, 2)', not {spec!r}")
    inputs = [_input(text) for text in request.inputs if not _CONSTANT.fullmatch(text)]
    constants = [_constant(match) for match in map(_CONSTANT.fullmatch, request.inputs) if match]
    if not inputs:
        raise ExportableError("--model needs an --input for each argument, such as 'x:float32[batch=2,3,64,64]'")
    if request.exporter not in (None, "torchscript", "dynamo"):
        raise ExportableError(f"the exporter is torchscript or dynamo, not {request.exporter!r}")
    if len({*(one.name for one in inputs), *dict(constants)}) < len(request.inputs):
        raise ExportableError("--input: two inputs have the same name")
    return Model(module, expression.strip(), inputs, request.exporter, request.opset, dict(constants))


def _constant(match: re.Match[str]) -> tuple[str, str]:
    name, literal = match[1], match[2].strip()
    try:
        ast.literal_eval(literal)
    except (SyntaxError, ValueError, TypeError):
        raise ExportableError(
            f"--input {name}= takes a Python literal, such as 4, None or 'fast' with its quotes, not {literal!r}"
        ) from None
    return name, literal


def _input(text: str) -> Input:
    match = _INPUT.fullmatch(text.replace(" ", ""))
    parts = match[3].split(",") if match and match[3] else []
    sizes = [size for part in parts if (size := _SIZE.fullmatch(part))]
    if not match or len(sizes) != len(parts):
        raise ExportableError(f"--input takes NAME:DTYPE[SIZES], such as 'x:float32[batch=2,3,64,64]', not {text!r}")
    if match[2] not in DTYPES:
        raise ExportableError(f"--input: {match[2]} is not one of {', '.join(DTYPES)}")
    return Input(match[1], match[2], [(size[1], int(size[2])) for size in sizes])
