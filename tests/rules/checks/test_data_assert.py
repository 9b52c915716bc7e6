import pytest
import torch

from support import build, export_fault, findings, fixed, model

RULE = "data-assert"


@pytest.mark.parametrize(
    "check",
    [
        "assert not x.isnan().any()",
        "assert torch.isfinite(x).all(), f'bad: {x.min()}'",
        "assert x.min() > -99 and x.max() < 99",
        "assert x.sum().item() < 1e9",
        "assert x.shape[1] == 4",
        "b, c = x.size()\nassert c % 2 == 0",
        "assert len(x) > 0 and x.dim() == 2",
        "if x.isnan().any():\n    raise ValueError('nan')",
        "if x.size(0) > 99:\n    text = 'large'\n    raise ValueError(text)",
        "if x.max() > 99: raise ValueError\nelif x.min() < -99: raise ValueError",
        "if x.max() < 99:\n    pass\nelse:\n    raise ValueError",
        "if x.size(0) > 1:\n    assert x.std() > 0",
        "if x.isnan().any():\n    raise ValueError\nelse:\n    x = x + 1",
        "assert x is not None and x.shape[0] > 0",
        "peak = x.max().item()\nlimit = 2 * peak\nif limit > 99:\n    raise ValueError(peak)",
        "n = x.size(0)\nassert n > 0\nlow = float(x.min())\nassert low > -99\nx = x + n",
    ],
)
def test_the_tracer_no_longer_meets_the_check(check):
    source = model(f"{check}\nreturn x * 2")
    inputs, axes = [(torch.randn(2, 4),), (torch.randn(5, 4),)], [{0: "batch"}]
    assert export_fault(build(source), inputs, axes, quiet=True)
    after = fixed(source, RULE, unsafe_fixes=True)
    assert export_fault(build(after), inputs, axes, quiet=True, reference=build(source)) is None


def test_dynamo_gets_past_a_validation_method():
    source = model("self.validate(x)\nreturn x * 2")
    source += "\n    def validate(self, batch):\n        if batch.isnan().any():\n            raise ValueError('nan')\n"
    source += "        assert torch.equal(batch, batch)\n        torch.testing.assert_close(batch, batch)\n"
    source += "        torch._assert(batch.shape[0] == 2 or batch.min() < 99, 'large')\n"
    inputs, axes = [(torch.randn(2, 4),), (torch.randn(5, 4),)], [{0: "batch"}]
    assert export_fault(build(source), inputs, axes, "dynamo")
    assert export_fault(build(fixed(source)), inputs, axes, "dynamo") is None
    with pytest.raises(ValueError, match="nan"):
        build(fixed(source))(torch.full((1, 4), torch.nan))


def test_neighbours_share_a_guard_and_keep_their_comments():
    after = fixed(model("assert x.min() > 0  # one\n# two\nassert x.dim() == 2\nassert x.max() < 1\nreturn x"))
    assert after.endswith(
        "        if not _exporting():\n"
        "            assert x.min() > 0  # one\n"
        "            # two\n"
        "            assert x.dim() == 2\n"
        "            assert x.max() < 1\n"
        "        return x\n"
    )


def test_a_check_that_narrows_a_type_still_scripts():
    body = "assert x.size(0) > 0\nassert mask is not None and mask.size(0) == x.size(0)\nreturn x * mask"
    source = "from typing import Optional\n" + model(body, arguments="x, mask: Optional[torch.Tensor] = None")
    scripted = torch.jit.script(build(fixed(source, unsafe_fixes=True)))
    assert scripted(torch.ones(2), torch.ones(2)).tolist() == [1, 1]
    with pytest.raises(torch.jit.Error):
        scripted(torch.ones(2), torch.ones(1))


def test_delete_setting():
    body = "if x.dim() == 2:\n    assert x.min() > 0\n    assert x.max() < 1\nassert x.sum() > 0  # why\nreturn x"
    assert fixed(model(body), asserts="delete") == model("if x.dim() == 2:\n    pass\n# why\nreturn x")


@pytest.mark.parametrize(
    "body",
    [
        "assert x.dim() == 2",
        "assert x.dtype == torch.float32",
        "assert isinstance(x, torch.Tensor)",
        "assert self.width > 0",
        "assert self.fc.weight.shape[0] == 3",
        "assert len(self.body(x)) == 3",
        "if self.training:\n    assert x.min() > 0",
        "if not torch.onnx.is_in_onnx_export():\n    assert x.min() > 0",
        "if x.min() < 0:\n    if self.width:\n        return x\n    raise ValueError",
    ],
)
def test_no_finding(body):
    assert findings(model(f"{body}\nreturn x", "self.width = 2\nself.fc = nn.Linear(3, 3)"), RULE) == []


@pytest.mark.parametrize(
    ("body", "above"),
    [
        ("assert (x := x.relu()).min() >= 0", ""),
        ("assert x.clamp_(min=0).min() >= 0", ""),
        ("try:\n    assert x.size(0) > 2\nexcept AssertionError:\n    x = -x", ""),
        (
            "try:\n    need(x)\nexcept ValueError:\n    x = -x",
            "def need(t):\n    if t.min() < 0:\n        raise ValueError",
        ),
        (
            "gate = Gate()\nwith torch.no_grad(), contextlib.suppress(AssertionError):\n    x = gate(x)",
            "class Gate(nn.Module):\n    def forward(self, t):\n        assert t.min() > 0\n        return -t",
        ),
        ("assert self.layer(x).min() > 0", ""),
        ("x = gate(x)", "@torch.jit.script\ndef gate(t):\n    assert t.size(1) == 2\n    return t"),
    ],
)
def test_left_alone(body, above):
    source = model(f"{body}\nreturn x", "self.layer = nn.BatchNorm1d(2)", above=above)
    assert fixed(source, RULE) == source


def test_a_handler_is_found_among_many_callers_and_subclasses():
    gate = "class Gate(nn.Module):\n    def need(self, t):\n        assert t.min() > 0\n"
    gates = f"from torch import nn\n{gate}" + "".join(f"class Gate{n}(Gate): pass\n" for n in range(10, 40))
    files = {
        f"a{n}.py": model("self.gate.need(x)", "self.gate = Gate()", above="from gates import Gate") for n in range(9)
    }
    files["gates.py"] = gates.replace("class Gate39", "class Last")
    assert [finding.hint for finding in findings(files, RULE)] == [False]
    body = "try:\n    self.gate.need(x)\nexcept AssertionError:\n    x = -x"
    files["z.py"] = model(body, "self.gate = Last()", above="from gates import Last")
    assert [(finding.hint, finding.fix) for finding in findings(files, RULE)] == [(True, None)]


@pytest.mark.parametrize(
    "body",
    [
        "try:\n    GATE.need(x)\nexcept AssertionError:\n    x = -x",
        "with contextlib.suppress(AssertionError):\n    GATE.need(x)\n    x = -x",
        "with contextlib.suppress(AssertionError), contextlib.nullcontext(GATE.need(x)):\n    x = -x",
    ],
)
def test_a_handler_is_found_where_the_class_is_not_named(body):
    gates = "from torch import nn\nclass Gate(nn.Module):\n    def need(self, t):\n        assert t.min() > 0\n"
    files = {"gates.py": gates, "net.py": model(body, above="import contextlib\nfrom parts import GATE")}
    files["parts.py"] = "import gates\nGATE = gates.Gate()\n"
    assert [(finding.hint, finding.fix) for finding in findings(files, RULE)] == [(True, None)]


@pytest.mark.parametrize(
    ("check", "is_hint"),
    [("x.shape[1] == 4", True), ("x.size(0) % 2 == 0", True), ("x[x > 0].size(0) > 2", False), ("x.min() > 0", False)],
)
def test_a_check_of_sizes_is_a_hint_unless_values_decide_them(check, is_hint):
    assert [finding.hint for finding in findings(model(f"assert {check}\nreturn x"), RULE)] == [is_hint]


def test_a_function_that_only_checks_is_left_at_once():
    above = """
        def validate(t, strict: bool = True):
            '''Refuses an overflow.'''
            peak = t.abs().max().item()
            if not strict:
                return
            if peak > 9:
                print("large")
            if peak > 99:
                raise ValueError("overflow")
    """
    after = fixed(model("validate(x)\nreturn x * 2", above=above), RULE)
    assert "overflow.'''\n    if _exporting():\n        return\n    peak =" in after
    assert export_fault(build(after), [(torch.ones(2),)], [{}], quiet=True) is None
    for module in build(after), torch.jit.script(build(after)):
        with pytest.raises(Exception, match="overflow"):
            module(torch.full((2,), 100.0))


ERRORS = """
    from elsewhere import Foreign

    class Short(IndexError):
        pass

    RECOVERABLE = (KeyError, Short)

    def need(t):
        if t.min() < 0:
            raise {error}
"""


@pytest.mark.parametrize(
    ("error", "handled", "is_caught"),
    [
        ("Short('x')", "IndexError", True),
        ("Short", "LookupError", True),
        ("Short()", "RECOVERABLE", True),
        ("Short()", "self.errors", True),
        ("Foreign()", "ValueError", True),
        ("NotImplementedError", "(TypeError, RuntimeError)", True),
        ("Short()", "(KeyError, AssertionError)", False),
        ("IndexError()", "Short", False),
    ],
)
def test_a_handler_is_matched_by_class(error, handled, is_caught):
    source = model(f"try:\n    need(x)\nexcept {handled}:\n    x = -x\nreturn x", above=ERRORS.format(error=error))
    assert [finding.fix is None for finding in findings(source, RULE)] == [is_caught]


def test_a_handler_in_a_decorator():
    above = """
        def lenient(function):
            def wrapper(t):
                try:
                    return function(t)
                except AssertionError:
                    return t
            return wrapper

        @lenient
        def root(t):
            assert t.min() > 0
            return t.sqrt()
    """
    assert [finding.fix for finding in findings(model("return root(x)", above=above), RULE)] == [None]


def test_a_handler_around_a_layer_of_another_file():
    files = {
        "need.py": "import torch\ndef need(t: torch.Tensor):\n    assert t.min() > 0\n",
        "gate.py": model("need(x)\nreturn -x", above="from need import need").replace("Model", "Gate"),
        "stage.py": model("return self.gate(x)", "self.gate = G()", above="from gate import Gate as G"),
    }
    handling = "try:\n    x = self.stage(x)\nexcept Exception:\n    pass\nreturn x"
    files["other.py"] = model(handling, "self.stage = nn.ReLU()").replace("Model", "Other")
    assert [finding.hint for finding in findings(files, RULE)] == [False]
    files["net.py"] = model(handling, "self.stage = stage.Model()", above="import stage").replace("s Model", "s Net")
    assert [finding.hint for finding in findings(files, RULE)] == [True]


CHECKER = """
def match_shape(x, *expected):
    error = TypeError("got (%s)" % ", ".join("%d" % size for size in x.shape))
    if x.dim() != len(expected):
        raise error
    {last}
"""


@pytest.mark.parametrize(("last", "is_skipped"), [("return x.shape[0]", True), ("x.clamp_(max=1e9)", False)])
def test_a_call_that_only_checks_is_skipped_where_the_export_stops_in_it(repo, last, is_skipped):
    repo.script(options="dynamo=True").model("match_shape(x, -1, -1)\nreturn x * 2", above=CHECKER.format(last=last))
    result = repo.fix()
    assert ("The export stops inside this check" in [finding.message for finding in result.fixed]) == is_skipped
    assert result.confirmed or not is_skipped
