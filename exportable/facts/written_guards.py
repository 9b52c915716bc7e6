"""Recognises the export guard that an earlier fix added."""

import ast

from exportable.facts.code import Code
from exportable.facts.export_paths import SHARED_GUARD_MODULE
from exportable.syntax.guard import serves_any_export
from exportable.syntax.helpers import is_helper


def is_short_guard(call: ast.Call, code: Code) -> bool:
    """Whether this calls the short `_exporting()`, and not a function of the user's that has the same name."""
    if not isinstance(call.func, ast.Name):
        return False
    if definitions := code.defined(call.func.id):
        return all(is_helper(each) and not serves_any_export(each) for each in definitions)
    imports = code.names.summaries[code.path]["imports"]
    return SHARED_GUARD_MODULE in imports.get(call.func.id, "").split(".")
