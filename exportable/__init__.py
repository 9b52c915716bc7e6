"""Rewrite PyTorch source so that it exports to ONNX correctly, and confirm it by re-export."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = ["ExportableError", "Finding", "Problem", "Request", "Result", "check", "fix", "init", "verify_export"]

if TYPE_CHECKING:
    from exportable.api import check, fix, init, verify_export
    from exportable.errors import ExportableError
    from exportable.finding import Finding, Problem
    from exportable.result import Result
    from exportable.verify import Request
else:
    _HOMES = {
        **dict.fromkeys(("check", "fix", "init", "verify_export"), "api"),
        **dict.fromkeys(("Finding", "Problem"), "finding"),
        "ExportableError": "errors",
        "Request": "verify",
        "Result": "result",
    }

    def __getattr__(name: str) -> object:
        """Imported on first use, so that each command loads only what it needs."""
        if name not in _HOMES:
            raise AttributeError(f"module 'exportable' has no attribute {name!r}")
        return getattr(importlib.import_module(f"exportable.{_HOMES[name]}"), name)
