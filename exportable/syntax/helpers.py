"""How a helper that a fix added is told from the user's own code."""

import ast

from exportable.syntax.nodes import Function

HELPER_MARK = "Added by exportable."


def is_helper(definition: Function | ast.ClassDef) -> bool:
    """Whether an earlier fix wrote this."""
    return definition.name.startswith("_") and HELPER_MARK in (ast.get_docstring(definition, clean=False) or "")
