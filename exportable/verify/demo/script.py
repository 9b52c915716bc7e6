"""The text of the export script."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import black

from exportable.verify.demo.slicing import Building
from exportable.verify.request import command_line
from exportable.worker.protocol.demos import Call, Demo, Rehearsal, secrets

_WIDTH = 100
_WRAPPER = '''\
class {wrapper}(torch.nn.Module):
    """Calls the model as the demo does."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, {inputs}):
        {body}
'''
_FROM_THE_DEMO = '''\
class Called(BaseException):
    """Ends the demo, and carries its model."""


def stop_at_call(frame, event, _):
    code = frame.f_code
    if event == "call" and code.co_name == {method!r} and code.co_argcount:
        model = frame.f_locals[code.co_varnames[0]]
        if type(model).__name__ == {kind!r}:
            {stop}


# The demo builds its model in a way that cannot be copied here, so it is run until it calls it.
{models}torch.manual_seed(0)
sys.argv = {argv}
sys.setprofile(stop_at_call)
try:
    {run}
    sys.exit({missed!r})
except Called as called:
    model = called.args[0]
finally:
    sys.setprofile(None)
'''


@dataclass(frozen=True)
class Files:
    """The names of the script, and of the files beside it that it reads and writes."""

    script: str
    inputs: str
    weights: str
    graph: str


@dataclass(frozen=True)
class Script:
    demo: Demo
    words: Sequence[str]
    """The demo's command line."""
    building: Building
    files: Files
    exporter: str
    opset: int | None
    changes_folder: bool
    """It lies below the project's root, where `--verify` starts it."""

    def text(self, rehearsal: Rehearsal | None = None) -> str:
        """Without a rehearsal it is a draft, whose axes are all fixed."""
        call, building = self.demo.call, "\n".join(self.building.lines)
        wrapper = _unused(f"{call.name.partition('.')[0]}ForExport", self.building)
        inputs = _unused("inputs", self.building)
        needs_wrapper = not call.is_plain or bool(call.selection)
        parts = [self._docstring(), self._imports()]
        if needs_wrapper:
            parts.append(_WRAPPER.format(wrapper=wrapper, inputs=", ".join(call.inputs), body=_wrapper_body(call)))
        device = "" if call.device == "cpu" else f", map_location={call.device!r}"
        parts.append(
            "# The example comes first. The rest are the inputs that the demo gave.\n"
            f"{inputs} = torch.load({self.files.inputs!r}{device})[0]"
        )
        if rehearsal and rehearsal.needs_weights:
            building += f"\nmodel.load_state_dict(torch.load({self.files.weights!r}, map_location='cpu'))"
        if rehearsal and rehearsal.needs_eval:
            building += "\nmodel.eval()"
        arguments = [
            f"{wrapper}(model).eval()" if needs_wrapper else "model",
            f"tuple({inputs}.values())",
            repr(self.files.graph),
            f"input_names={call.inputs!r}",
            f"output_names={call.outputs!r}",
            *self._options(rehearsal.shapes if rehearsal else {}),
        ]
        parts += [building, f"torch.onnx.export({', '.join(arguments)},)"]
        return black.format_str("\n\n".join(parts), mode=black.Mode(line_length=_WIDTH))

    def _docstring(self) -> str:
        command = command_line(_without_secrets(self.words)).replace("\\", "\\\\").replace('"', '\\"')
        return (
            f'"""Exports {self.demo.call.name} to ONNX.\n\n'
            "Written by `exportable init`, and yours to edit. It builds the model as this does:\n\n"
            f'    python {command}\n"""'
        )

    def _imports(self) -> str:
        """Python's own, torch, what prepares the paths, and the project's."""
        paths = [f"sys.path.insert(0, {folder!r})" for folder in reversed(self.demo.import_folders)]
        wanted = {*self.building.imports, *self.demo.call.arguments.imports, "import torch"}
        if paths:
            wanted.add("import sys")
        if self.changes_folder:
            wanted.add("import os")
            paths.insert(0, "os.chdir(os.path.dirname(os.path.abspath(__file__)))")
        standard = {text for text in wanted if _package(text) in sys.stdlib_module_names}
        of_torch = {text for text in wanted if _package(text) == "torch"}
        groups = [_merged(standard), _merged(of_torch), paths, _merged(wanted - standard - of_torch)]
        return "\n\n".join("\n".join(group) for group in groups if group)

    def _options(self, shapes: dict[str, dict[int, str]]) -> list[str]:
        options = []
        if any(shapes.values()):
            if self.exporter == "dynamo" and self.demo.takes_named_shapes:
                options.append(f"dynamic_shapes={ {name: dims or None for name, dims in shapes.items()}!r}")
            else:
                options.append(f"dynamic_axes={ {name: dims for name, dims in shapes.items() if dims}!r}")
        if self.opset:
            options.append(f"opset_version={self.opset}")
        if self.demo.has_dynamo_flag:
            options.append(f"dynamo={self.exporter == 'dynamo'}")
        return options


def by_running(words: Sequence[str], call: Call) -> Building:
    """Gets the model from a run of the demo itself. That serves where its statements cannot be copied."""
    if words[0] == "-m":
        argv, run = words[1:], f"runpy.run_module({words[1]!r}, run_name='__main__', alter_sys=True)"
    else:
        argv, run = words, f"runpy.run_path({Path(words[0]).as_posix()!r}, run_name='__main__')"
    stop, models = "raise Called(model)", ""
    if call.place > 1:
        models = "models = set()\n"
        stop = f"models.add(model)\n            if len(models) == {call.place}:\n                {stop}"
    imports, shown = ["import runpy", "import sys"], _without_secrets(argv)
    argv_text = repr(shown)
    if shown != list(argv):
        imports.append("import os")
        argv_text = f"[os.path.expandvars(word) for word in {shown!r}]"
    text = _FROM_THE_DEMO.format(
        kind=call.name.partition(".")[0],
        method=call.method,
        stop=stop,
        models=models,
        argv=argv_text,
        run=run,
        missed=f"the demo did not call {call.name}",
    )
    return Building(imports, [text.rstrip()])


def _without_secrets(words: Sequence[str]) -> list[str]:
    """With `${HF_TOKEN}` where the shell has put in that variable's value."""
    for secret, variable in secrets().items():
        words = [word.replace(secret, f"${{{variable}}}") for word in words]
    return list(words)


def _wrapper_body(call: Call) -> str:
    method = "" if call.method in ("forward", "__call__") else f".{call.method}"
    result = f"self.model{method}({call.arguments.text})"
    if len(call.selection) > 1:
        return f"output = {result}\n        return {', '.join(f'output{part}' for part in call.selection)}"
    return f"return {result}{''.join(call.selection)}"


def _unused(name: str, building: Building) -> str:
    words = set(re.findall(r"\w+", "\n".join([*building.imports, *building.lines])))
    while name in words:
        name += "_"
    return name


def _package(statement: str) -> str:
    return re.split(r"[ .]", statement)[1]


def _merged(imports: Iterable[str]) -> list[str]:
    """Sorted, with one `from` statement for each module."""
    plain, names = [], dict[str, list[str]]()
    for text in sorted(imports):
        start, _, name = text.partition(" import ")
        if name:
            names.setdefault(start, []).append(name)
        else:
            plain.append(text)
    return [*plain, *(f"{start} import {', '.join(its)}" for start, its in names.items())]
