"""Telling a compiled extension from other imports, without importing it."""

from __future__ import annotations

import ast
import re
import sys

from exportable.facts.code import Code
from exportable.index.names import Symbol
from exportable_rules.compiled.kernels import root

_COMPILED_NAME = re.compile(r"_C|_ext|_backend|\w+_(cuda|ext|cpp|backend|native|kernels?)|(\w+_)?cuda_\w+")
_PYTHON_LIBRARIES = sys.stdlib_module_names | {"torch", "torchvision", "numpy", "scipy", "einops"}
_LOADERS = ("cpp_extension.load", "cpp_extension.load_inline", "load_ext")


def is_compiled_module(name: str) -> bool:
    """Whether an import that the project has no source for is named as extensions are."""
    parts = name.lstrip(".").split(".")
    return is_foreign(name) and any(_COMPILED_NAME.fullmatch(part) for part in parts)


def is_foreign(name: str) -> bool:
    """Whether a qualified name comes from none of the libraries that exporters know."""
    return name.partition(".")[0] not in _PYTHON_LIBRARIES


def is_loaded(callee: ast.expr, code: Code) -> bool:
    """Whether a function belongs to an extension that the file compiles or loads when it is imported."""
    head = root(callee)
    if head is None or not isinstance(code.meaning(head), Symbol):
        return False
    value = code.module_constant(head)
    return isinstance(value, ast.Call) and (code.qualified(value.func) or code.text(value.func)).endswith(_LOADERS)
