"""When a fix that puts a computed amount into the graph is safe."""

import ast
from dataclasses import replace

from exportable.authoring import Code, Fix
from exportable.facts.opsets import oldest_opset
from exportable_rules.sizes.grading import unless_sizes_are_needed

_COMPUTED_AMOUNTS_OPSET = 11


def graded(code: Code, node: ast.AST, fix: Fix) -> Fix:
    if fix.safe and oldest_opset(code) < _COMPUTED_AMOUNTS_OPSET:
        return replace(fix, assumes="the opset is 11 or later, where a pad, slice or resize takes computed amounts")
    return unless_sizes_are_needed(code, node, fix)
