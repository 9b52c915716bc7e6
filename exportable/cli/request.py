"""What the flags ask to have run. A user's code runs only under `init`, `verify`, and `fix` with a flag for it."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from exportable.config.discovery import find_root
from exportable.config.loading import Options, settings_for
from exportable.engine.registry import selectors
from exportable.errors import ExportableError

if TYPE_CHECKING:
    from exportable.verify import Request

_NEED_A_RUN = (
    "input exporter opset axis samples python provider optimization tolerance timeout budget output keep-unconfirmed "
    "minimal fix-script against"
).split()


def request_from(arguments: Namespace, options: Options) -> Request | None:
    """None if nothing is to be run."""
    is_named = arguments.script is not None or arguments.model is not None
    if not (is_named or arguments.verify or arguments.command == "verify"):
        for flag in _NEED_A_RUN:
            if getattr(arguments, flag.replace("-", "_"), None) is not None:
                raise ExportableError(f"--{flag} needs --script, --model or --verify")
        return None
    from exportable.verify import Request

    settings = settings_for(find_root(arguments.paths), options, selectors)
    script, model, directory = arguments.script, arguments.model, Path.cwd()
    inputs, axes = arguments.input, arguments.axis
    samples = [os.path.abspath(spec) if os.path.isfile(spec) else spec for spec in arguments.samples or ()]
    if not is_named:
        if not (settings.script or settings.model):
            lack = "--verify needs" if arguments.verify else "nothing to run: give --script or --model, or put"
            raise ExportableError(
                f"{lack} `script` or `model` in [tool.exportable] or exportable.toml. "
                '`exportable init --run "demo.py ARGS"` writes a script and names it there'
            )
        script, model, directory = settings.script, settings.model, settings.root
        inputs, axes = inputs or settings.inputs, axes or settings.axes
        samples = samples or list(settings.samples)
    if script and (arguments.exporter or arguments.opset):
        raise ExportableError("--exporter and --opset go with --model; a script chooses its own")
    against = arguments.against
    if against and os.path.isdir(against) and directory.resolve() != Path.cwd().resolve():
        against = os.path.abspath(against)  # the config's script runs in the root
    return Request(
        script=script,
        model=model,
        inputs=tuple(inputs or ()),
        axes=tuple(axes or ()),
        samples=tuple(samples),
        python=arguments.python,
        timeout=arguments.timeout,
        tolerance=arguments.tolerance,
        output=arguments.output and arguments.output.absolute(),
        exporter=arguments.exporter,
        opset=arguments.opset,
        directory=directory,
        minimal=bool(getattr(arguments, "minimal", None)),
        fix_script=bool(getattr(arguments, "fix_script", None)),
        against=against,
        provider=arguments.provider,
        optimization=arguments.optimization,
        budget=arguments.budget,
        keep_unconfirmed=bool(arguments.keep_unconfirmed),
    )
