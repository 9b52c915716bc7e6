"""Each rule's page is true: its example misbehaves, the diff is the tool's, and the result is right.

`UPDATE_PAGES=1` rewrites the diffs. docs/adding-a-rule.md lists the options of an example.
"""

import os
import re

import pytest
import torch

import support
from exportable.config.settings import Settings
from exportable.engine.registry import rules
from exportable.project import Project
from support import pages

each_rule = pytest.mark.parametrize("rule", rules().values(), ids=rules())


@each_rule
def test_page_has_the_usual_form(rule):
    assert rule.page.startswith(f"# {rule.name}\n\n")
    assert tuple(re.findall(r"^## (.*)", rule.page, re.MULTILINE)) == pages.HEADINGS
    assert rule.summary.endswith(".")


@each_rule
def test_example(rule, tmp_path):
    example = pages.example(rule.page)
    options = example.options
    settings = {"target": options.get("target", ["onnxruntime"])[0], "select": (rule.name, *options.get("with", ()))}
    exporters = options.get("exporters", rule.exporters)
    if "watched" in options:
        after = _fixed_with_a_run(example, exporters[0], settings, tmp_path)
    else:
        assert support.findings(example.source, rule.name, target=settings["target"])
        after = support.fixed(example.source, unsafe_fixes="unsafe" in options, **settings)
    shown = pages.shown_diff(example.source, after)
    if os.environ.get("UPDATE_PAGES") and example.diff is not None:
        rule.page_path.write_text(pages.DIFF_BLOCK.sub(lambda _: f"```diff\n{shown}```", rule.page, 1))
    else:
        assert shown == (example.diff or "")

    inputs, axes = pages.inputs(options["inputs"])
    checks = {"forbid": options.get("forbid", ()), "quiet": "quiet" in options}
    checks |= {"opset_version": int(options["opset"][0])} if "opset" in options else {}
    checks |= {"do_constant_folding": False} if "unfolded" in options else {}
    runs = "unbuilt" not in options
    original = support.build(example.source) if runs else None
    if not runs:
        with pytest.raises((ImportError, NotImplementedError)):
            support.build(example.source)(*inputs[0])
    for exporter in exporters:
        if runs and "refused" not in options:
            assert support.export_fault(support.build(example.source), inputs, axes, exporter, **checks)
        if example.diff is not None:
            assert (
                support.export_fault(support.build(after), inputs, axes, exporter, reference=original, **checks) is None
            )
    if "refused" in options:
        assert _refusals(example.source, exporters[0], inputs, axes, checks, settings["target"])
        assert example.diff is None or not _refusals(after, exporters[0], inputs, axes, checks, settings["target"])
    for arguments in inputs if runs else ():
        torch.testing.assert_close(
            *(support.build(text)(*(t.clone() for t in arguments)) for text in (after, example.source))
        )


def _refusals(source, exporter, inputs, axes, checks, target):
    from support.targets import refusals

    options = {key: value for key, value in checks.items() if key not in ("forbid", "quiet")}
    return refusals(support.export(support.build(source), inputs[0], axes, exporter, **options)[0], target)


def _fixed_with_a_run(example, exporter, settings, folder):
    from exportable.verify import Request, guided_fix

    path = folder.resolve() / "model.py"
    path.write_text(example.source)
    specs = tuple(re.sub(r"/\d+", "", re.sub(r"^(\w+)=", r"\1:", spec)) for spec in example.options["inputs"])
    opset = int(example.options.get("opset", [18])[0])
    request = Request(model="model:Model()", inputs=specs, exporter=exporter, opset=opset, directory=path.parent)
    project = Project.load([path], Settings(root=path.parent, cache=False, **settings))
    result = guided_fix(project, request, lambda _: None).project
    support.remember_helper_files({p.name: data for p, data in result.changes.items() if p != path})
    return result.content(path).decode()
