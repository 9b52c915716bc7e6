"""The command that would confirm a run which only read the source."""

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


def confirming_command(arguments: Namespace, project: Project) -> str:
    settings = project.settings
    paths = [str(path) for path in arguments.paths]
    words = ["exportable", "fix", *(paths if 0 < len(paths) <= 3 else [shown_path(settings.root)])]
    for flag in ("target", "asserts"):
        if value := getattr(arguments, flag):
            words += [f"--{flag}", value]
    for flag in ("select", "ignore", "exclude"):
        if values := getattr(arguments, flag):
            words += [f"--{flag}", ",".join(values)]
    if settings.script or settings.model:
        words.append("--verify")
    else:
        script = export_script(project)
        words += ["--script", command_text([shown_path(script)]) if script else "YOUR_EXPORT_SCRIPT.py"]
    if arguments.diff:
        words.append("--diff")
    return command_text(words)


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
