"""Names the place inside torch at which an export stopped."""

from __future__ import annotations

import re

from ..system.frames import user_path

_PYTHON_STYLE = re.compile(r'File "([^"]+)", line (\d+), in (\w+)')
_TRACER_STYLE = re.compile(r"^\s*(.+?\.py)\((\d+)\): (\w+)", re.MULTILINE)
# The Python that a model calls. The rest of torch is the exporter at work.
_LIBRARY = re.compile(r"torch/(?:nn/(?!modules/module\.py)|distributions/|functional\.py|signal/|utils/checkpoint).*")


def library_frame(trace: str) -> str:
    """The innermost frame of torch's own layers and functions below the user's last line. Empty if there is none."""
    for filename, line, function in _PYTHON_STYLE.findall(trace)[::-1] or _TRACER_STYLE.findall(trace):
        if user_path(filename):
            break
        if match := _LIBRARY.search(filename.replace("\\", "/")):
            return f"{function} at {match[0]}:{line}"
    return ""
