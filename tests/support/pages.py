"""The example on a rule's page, which the tests run."""

from __future__ import annotations

import ast
import difflib
import re
from dataclasses import dataclass

from exportable.index.summary import is_helper
from exportable.syntax.nodes import first_line

HEADINGS = ("What it does", "Why it matters", "Example", "Fix safety")
DIFF_BLOCK = re.compile(r"```diff\n(.*?)```", re.DOTALL)


@dataclass(frozen=True)
class Example:
    source: str
    diff: str | None
    """None for a rule that only gives advice."""
    options: dict[str, list[str]]
    """The `key: value value` pairs of the HTML comment."""


def example(page: str) -> Example:
    section = page.partition("## Example")[2].partition("\n## ")[0]
    source = re.search(r"```python\n(.*?)```", section, re.DOTALL)
    comment = re.search(r"<!--(.*?)-->", section, re.DOTALL)
    if not source or not comment:
        raise ValueError("an example needs a python block and a comment with its inputs")
    options: dict[str, list[str]] = {}
    values: list[str] = []
    for word in comment[1].split():
        if word.endswith(":"):
            values = options[word[:-1]] = []
        else:
            values.append(word)
    diff = DIFF_BLOCK.search(section)
    return Example(source[1], diff and diff[1], options)


def inputs(specs: list[str]):
    """Three sets of inputs, and each one's dynamic axes, from specs such as `x=float32[batch=2,3,h=8/5/13]`.

    A named axis is dynamic. Without other sizes after slashes it also gets one a little larger and an odd one.
    """
    import torch

    generator = torch.Generator().manual_seed(0)
    sets: list[list[torch.Tensor]] = [[], [], []]
    axes = []
    for spec in specs:
        dtype, listed = re.fullmatch(r"\w+[=:](\w+)\[(.*)\]", spec).groups()
        parts = [part.rpartition("=") for part in listed.split(",") if part]
        axes.append({axis: name for axis, (name, _, _) in enumerate(parts) if name})
        sizes = []
        for name, _, numbers in parts:
            given = [int(number) for number in numbers.split("/")]
            sizes.append((given * 3)[:3] if len(given) > 1 or not name else [given[0], given[0] + 1, given[0] * 2 + 3])
        for index, tensors in enumerate(sets):
            shape = [size[index] for size in sizes]
            values = torch.randn(shape, generator=generator) * (1, -1, 4)[index]
            whole = values > 0 if dtype == "bool" else (values.abs() * 2).clamp(max=3)
            tensors.append((values if "float" in dtype else whole).to(getattr(torch, dtype)))
    return [tuple(tensors) for tensors in sets], axes


def shown_diff(before: str, after: str) -> str:
    """A fix as a page shows it: without the helpers that it copies in."""
    lines = after.splitlines()
    for node in reversed(ast.parse(after).body):
        imports_helper = isinstance(node, ast.If) and ast.unparse(node.test) == "__package__"
        if imports_helper or (isinstance(node, (ast.FunctionDef, ast.ClassDef)) and is_helper(node)):
            del lines[first_line(node) - 1 : node.end_lineno + 2]
    hunks = list(difflib.unified_diff(before.splitlines(), lines, n=1, lineterm=""))[3:]
    return "".join(f"{' ...' if line.startswith('@@') else line}".rstrip() + "\n" for line in hunks)
