"""The commands that would confirm a run which only read the source."""

from __future__ import annotations

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from exportable.config.paths import relative_path
from exportable.project import Project
from exportable.report.text import shown_path

_EXPORT_CALL = re.compile(
    rb"^[^#\n>'\"]*\bonnx(?:\.utils)?\._?export\s*\(|^\s*from\s+torch\.onnx\s+import\b.*\bexport\b", re.MULTILINE
)


_DEMO_NAMES = ("demo", "infer", "predict", "sample", "generate", "example", "test")


def next_step(arguments: Namespace, project: Project) -> tuple[str, list[str]]:
    """What to do, in the words of half a sentence, and the commands for it."""
    settings = project.settings
    paths = [str(path) for path in arguments.paths]
    words = ["exportable", "fix", *(paths if 0 < len(paths) <= 3 else [shown_path(settings.root)])]
    for flag in ("target", "asserts"):
        if value := getattr(arguments, flag):
            words += [f"--{flag}", value]
    for flag in ("select", "ignore", "exclude"):
        if values := getattr(arguments, flag):
            words += [f"--{flag}", ",".join(values)]
    is_configured = bool(settings.script or settings.model)
    script = None if is_configured else export_script(project)
    words += ["--script", command_text([shown_path(script)])] if script else ["--verify"]
    if arguments.diff:
        words.append("--diff")
    if is_configured or script:
        return "To run one and check the graph", [command_text(words)]
    demo = _demo(project)
    run = command_text([relative_path(demo, settings.root)]) if demo else "YOUR_DEMO.py ARGS"
    folder = [] if shown_path(settings.root) == os.curdir else [shown_path(settings.root)]
    advice = "No export script was found. To write one from a demo, given with its arguments, and check the graph"
    return advice, [command_text(["exportable", "init", *folder, "--run", run]), command_text(words)]


def _demo(project: Project) -> Path | None:
    """The file at the top of the project that is named most like a demo."""
    scripts = sorted(path for path in project.contents if path.suffix == ".py" and path.parent == project.settings.root)
    return next((path for name in _DEMO_NAMES for path in scripts if name in path.stem.lower()), None)


def export_script(project: Project) -> Path | None:
    """Of the files that call `torch.onnx.export`, the one that looks most like a script for it."""
    ranked = []
    for path, content in project.contents.items():
        if path.suffix != ".py" or b"onnx" not in content or not _EXPORT_CALL.search(content):
            continue
        parts = Path(relative_path(path, project.settings.root)).parts
        is_test = any(part in ("test", "tests") or part.startswith("test_") for part in parts)
        is_library = b"__main__" not in content and (path.parent / "__init__.py").exists()
        if not is_test and not is_library:
            ranked.append((not re.search("export|onnx", path.stem.lower()), len(parts), path))
    return min(ranked)[-1] if ranked else None


def command_text(words: Sequence[str]) -> str:
    if os.name != "nt":
        return shlex.join(words)
    import subprocess

    return subprocess.list2cmdline(words)
