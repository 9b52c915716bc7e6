"""The example on a rule's page, which the tests run."""

from __future__ import annotations

import ast
import difflib
import os
import re
from dataclasses import dataclass

import torch

import support
from exportable.syntax.helpers import is_helper
from exportable.syntax.nodes import first_line
from support.exports import Fault, UsedLater, export_fault

HEADINGS = ("What it does", "Why it matters", "Example", "Fix safety")
DIFF_BLOCK = re.compile(r"```diff\n(.*?)```", re.DOTALL)


@dataclass(frozen=True)
class Example:
    source: str
    diff: str | None
    """None for a rule that only gives advice."""
    options: dict[str, list[str]]
    """The `key: value value` pairs of the HTML comment."""

    @property
    def target(self):
        return self.options.get("target", ["onnxruntime"])[0]

    @property
    def export_options(self):
        unfolded = {"do_constant_folding": False} if "unfolded" in self.options else {}
        return {"opset_version": int(self.options.get("opset", [18])[0]), **unfolded}


def example(page: str) -> Example:
    section = page.partition("## Example")[2].partition("\n## ")[0]
    source = re.search(r"```python\n(.*?)```", section, re.DOTALL)
    comment = re.search(r"<!--(.*?)-->", section, re.DOTALL)
    if not source or not comment or "fault:" not in comment[1]:
        raise ValueError("an example needs a python block and a comment with its `inputs:` and its `fault:`")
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
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and is_helper(node):
            del lines[first_line(node) - 1 : node.end_lineno + 2]
    hunks = list(difflib.unified_diff(before.splitlines(), lines, n=1, lineterm=""))[3:]
    return "".join(f"{' ...' if line.startswith('@@') else line}".rstrip() + "\n" for line in hunks)


def fixed_example(rule, repo):
    """The source of a page's example after its fix. `repo` serves an example that needs a run."""
    shown = example(rule.page)
    select = (rule.name, *shown.options.get("with", ()))
    if "watched" not in shown.options:
        assert support.findings(shown.source, rule.name, target=shown.target)
        return support.fixed(shown.source, unsafe_fixes="unsafe" in shown.options, target=shown.target, select=select)
    _lay_out(repo, shown, shown.source, shown.options.get("exporters", rule.exporters)[0])
    return repo.fix(shown.target, select=select).project.content(repo.root / "model.py").decode()


def assert_true(rule, after, repo):
    """The example shows the faults that it names, the diff is that of `after`, and the result is right."""
    shown = example(rule.page)
    diff = shown_diff(shown.source, after)
    if os.environ.get("UPDATE_PAGES") and shown.diff is not None:
        rule.page_path.write_text(DIFF_BLOCK.sub(lambda _: f"```diff\n{diff}```", rule.page, 1))
    else:
        assert diff == (shown.diff or "")

    exporters = shown.options.get("exporters", rule.exporters)
    faults = [_fault(shown, shown.source, exporter, repo) for exporter in exporters]
    assert {fault and fault.kind for fault in faults} == set(shown.options["fault"]), faults
    for fault in (fault for fault in faults if fault.kind == "fails"):
        assert re.search(" ".join(shown.options["error"]), fault), fault
    for exporter in exporters if shown.diff is not None else ():
        assert (left := _fault(shown, after, exporter, repo)) is None, left
    for arguments in () if "unbuilt" in shown.options else inputs(shown.options["inputs"])[0]:
        old, new = (support.build(text)(*(t.clone() for t in arguments)) for text in (shown.source, after))
        torch.testing.assert_close(new, old)


def _fault(shown, source, exporter, repo):
    given, axes = inputs(shown.options["inputs"])
    if "unbuilt" in shown.options and source == shown.source:
        try:
            support.build(source)(*given[0])
        except (ImportError, NotImplementedError) as error:
            return Fault("fails", f"{type(error).__name__}: {error}")
    module, reference = support.build(source), None if "unbuilt" in shown.options else support.build(shown.source)
    if source != shown.source:
        module, reference = UsedLater(module), reference and UsedLater(reference)
    fault = export_fault(
        module,
        given,
        axes,
        exporter,
        forbid=shown.options.get("forbid", ()),
        reference=reference,
        quiet="warns" in shown.options["fault"] or "quiet" in shown.options,
        **shown.export_options,
    )
    if fault or "refused" not in shown.options["fault"]:
        return fault
    _lay_out(repo, shown, source, exporter)
    refusals = [each.message for each in repo.verify(shown.target).faults if each.kind == "target-refuses"]
    return Fault("refused", refusals[0]) if refusals else None


def _lay_out(repo, shown, source, exporter):
    (given, *_), axes = inputs(shown.options["inputs"])
    names = [f"input_{index}" for index in range(len(given))]
    torch.save(given, repo.root / "example.pt")
    options = ", ".join(f"{key}={value}" for key, value in shown.export_options.items())
    dynamic = {name: some for name, some in zip(names, axes, strict=True) if some}
    repo.write("model.py", source)
    repo.script('torch.load("example.pt")', dynamic, names, f"dynamo={exporter == 'dynamo'}, {options}")
