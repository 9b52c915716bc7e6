import pytest
import torch

from support import build, export_fault, findings, fixed, model

RULE = "squeeze"
LAYERS = """
    self.one = nn.Conv2d(3, 1, 1)
    self.head = nn.Sequential(nn.Conv2d(3, 1, 1), nn.BatchNorm2d(1), nn.ReLU())
    self.fc = nn.Linear(3, 1)
    self.pool = nn.AdaptiveAvgPool2d((1, 1))
"""
INPUTS = [(torch.randn(2, 3, 4, 6),), (torch.randn(1, 3, 7, 5),)]
AXES = [{0: "batch", 2: "height", 3: "width"}]


@pytest.mark.parametrize(
    "result",
    [
        "x.unsqueeze(0).relu().squeeze(0)",
        "torch.squeeze(x[None].sigmoid(), dim=0)",
        "F.avg_pool2d(x[0].unsqueeze(0), 2).squeeze(0)",
        "F.interpolate(x[[0]], scale_factor=2.0).squeeze(0)",
        "x[:, 1:2].squeeze(1)",
        "x[..., -1:].squeeze(-1)",
        "(x.mean(2, keepdim=True) * 2).squeeze(dim=2)",
        "x.max(1, True)[0].squeeze(1)",
        "x.max(dim=-1, keepdim=True).values.squeeze(-1)",
        "self.one(x).squeeze(1)",
        "self.one(x).squeeze(-3)",
        "self.head(x).squeeze(1)",
        "self.fc(x.permute(0, 2, 3, 1)).squeeze(-1)",
        "self.pool(x).squeeze(-1).squeeze(-1)",
        "x.reshape(x.shape[0], 1, -1).transpose(1, 2).squeeze(2)",
        "F.pad(x[..., -1:], (0, 0, 1, 1)).squeeze(-1)",
        "F.interpolate(x, size=(1, x.shape[3])).squeeze(2)",
        "x.split(1, dim=1)[2].squeeze(1)",
        "x.gather(1, x.argmax(1, keepdim=True)).squeeze(1)",
        "F.grid_sample(x, x[:, :2, :1].permute(0, 2, 3, 1), align_corners=False).squeeze(2)",
        "(x.flatten(2).mean(2).unsqueeze(1) @ x.flatten(2)).squeeze(1)",
        "torch.stack([x[:, i : i + 1].squeeze(1) for i in range(3)])",
    ],
)
def test_proven(result):
    source = model(f"return {result}", LAYERS)
    after = fixed(source, RULE)
    assert ".squeeze(" not in after.partition("class Model")[2]
    assert export_fault(build(after), INPUTS, AXES, forbid=("If",), reference=build(source)) is None
    torch.testing.assert_close(torch.jit.script(build(after))(*INPUTS[1]), build(source)(*INPUTS[1]))
    torch.testing.assert_close(torch.fx.symbolic_trace(build(after))(*INPUTS[1]), build(source)(*INPUTS[1]))


@pytest.mark.parametrize(
    "result",
    [
        "F.pad(x[..., -1:], (0, 1)).squeeze(-1)",
        "x.split(2, 1)[0].squeeze(1)",
        "(x[..., :1, :] @ x[0, 0, 0]).squeeze(-2)",
    ],
)
def test_an_axis_that_an_operation_may_change_is_not_proven(result):
    assert fixed(model(f"return {result}"), RULE) == model(f"return {result}")


def test_a_squeeze_in_place_is_an_assumed_fix():
    source = model("y = x.reshape(x.shape[0], -1, 1, x.shape[3]) * 2\ny.squeeze_(2)\nreturn y")
    assert fixed(source, RULE) == source
    after = build(fixed(source, RULE, unsafe_fixes=True))
    assert export_fault(after, INPUTS, AXES, forbid=("If",), reference=build(source)) is None


def test_a_convolution_of_one_unbatched_sample_is_as_before():
    source = model("return self.one(x).squeeze(1)", LAYERS)
    assert build(fixed(source))(torch.ones(3, 4, 5)).shape == (1, 4, 5)


def test_a_later_axis_may_be_empty():
    after = fixed(model("y = x.unsqueeze(0) + 1\nreturn y.squeeze(0)"))
    assert export_fault(build(after), [(torch.ones(3, 4),), (torch.ones(0, 4),)], [{0: "count"}]) is None


def test_the_receiver_runs_once():
    module = build(fixed(model("return self.head(x).squeeze(1) + 1", LAYERS))).train()
    module(*INPUTS[0])
    assert module.head[1].num_batches_tracked == 1


def test_scripted_resize():
    body = "y = F.interpolate(x[[0]], size=[int(n[0]), int(n[1])], mode='bilinear').squeeze(0)\n    return y[i, i, i]"
    above = f"@torch.jit.script\ndef read(x, n, i):\n    {body}"
    source = model("return read(x, n, torch.arange(2))", arguments="x, n", above=above)
    inputs = [(torch.randn(2, 3, 4, 4), torch.tensor(size)) for size in ([5, 6], [9, 3])]
    assert export_fault(build(source), inputs, [{0: "count"}, {}], forbid=("If",))
    assert export_fault(build(fixed(source)), inputs, [{0: "count"}, {}], forbid=("If",)) is None


@pytest.mark.parametrize(
    ("body", "is_fixed"),
    [
        ("return x.squeeze(1)", False),
        ("return x[:, 2:3].squeeze(1)", False),
        ("return [x[i : i + 1].relu().squeeze(0) for i in range(5)]", False),
        ("return [x[i : i + 1].relu().squeeze(0) for i in range(x.shape[0])]", True),
    ],
)
def test_scripted_code_gets_only_identities(body, is_fixed):
    source = model("return read(x)", above=f"@torch.jit.script\ndef read(x: torch.Tensor):\n    {body}")
    assert findings(source, RULE)
    assert (fixed(source, RULE, unsafe_fixes=True) != source) is is_fixed


@pytest.mark.parametrize("end", ["y = {}\n    return y", "return {}"])
def test_a_scripted_resize_keeps_the_type_that_autocast_gives_it(end, monkeypatch):
    body = end.format("F.interpolate(x[[0]], size=[5, 6], mode='bilinear').squeeze(0)")
    source = model("return read(x)", above=f"@torch.jit.script_if_tracing\ndef read(x: torch.Tensor):\n    {body}")
    after, resize, half = fixed(source), torch.nn.functional.interpolate, torch.randn(2, 3, 4, 4).half()
    assert "reshape" in after
    monkeypatch.setattr(torch.nn.functional, "interpolate", lambda x, **options: resize(x.float(), **options))  # CUDA's
    torch.testing.assert_close(build(after)(half), build(source)(half), rtol=0, atol=0)


def test_an_assumed_fix_fails_loudly_in_the_graph_and_changes_nothing_else():
    source = model("return x.squeeze(1)")
    assert fixed(source) == source
    module = build(fixed(source, unsafe_fixes=True))
    axes = [{0: "batch", 1: "channels"}]
    assert export_fault(module, [(torch.ones(2, 1, 3),), (torch.ones(4, 1, 3),)], axes, forbid=("If",)) is None
    assert "Split" in export_fault(module, [(torch.ones(2, 1, 3),), (torch.ones(2, 2, 3),)], axes)
    assert module(torch.ones(2, 2, 3)).shape == (2, 2, 3)


@pytest.mark.parametrize(
    ("body", "init"),
    [
        ("return self.fc(x).squeeze(-1)", "self.fc = nn.Linear(3, len(self.names))"),
        ("return self.fc(x).squeeze(-1)", "self.fc = nn.Linear(3, 1) if self.binary else nn.Linear(3, 2)"),
        ("return self.pool(x).squeeze(2)", "self.pool = nn.MaxPool1d(500)"),
        ("return (x.unsqueeze(0) + self.other(x)).squeeze(0)", ""),
        ("return (x.sum(1, keepdim=True) * x).squeeze(1)", ""),
        ("y = x.unsqueeze(0)\nif self.twice:\n    y = y.repeat(2, 1)\nreturn y.squeeze(0)", ""),
        ("y = x.unsqueeze(0)\nfor _ in range(2):\n    z = y.squeeze(0)\n    y = torch.cat([y, y])\nreturn z", ""),
        ("y = x.unsqueeze(0)\ny.transpose_(0, 1)\nreturn y.squeeze(0)", ""),
        ("return x.unsqueeze(0).transpose(0, -1).squeeze(0)", ""),
        ("return F.pad(x.unsqueeze(-1), (1, 1)).squeeze(-1)", ""),
        ("return x[:, self.i : self.i + 1].squeeze(1)", ""),
        ("return x.unsqueeze(0).squeeze()", ""),
    ],
)
def test_unproven(body, init):
    source = model(body, init)
    assert fixed(source, RULE) == source
    assert [finding.hint for finding in findings(source, RULE)] == [True]


def test_a_layer_that_the_project_replaces_is_not_proven():
    files = {"model.py": model("return self.fc(x).squeeze(-1)", LAYERS), "tune.py": "net.fc = make_head(10)\n"}
    assert not findings(files, RULE)[0].fix.safe


def test_numpy_is_left_alone():
    assert (
        findings("import numpy as np\n" + model("return np.squeeze(np.ones((1, 2)), 0), x.numpy().squeeze(0)"), RULE)
        == []
    )


@pytest.mark.parametrize("result", ["self.pool(x).squeeze(-1)", "self.one(x).relu().squeeze(1)"])
def test_a_layer_that_is_swapped_from_outside_is_squeezed_as_before(result):
    source = model(f"return {result}", LAYERS)
    original, module = build(source), build(after := fixed(source, RULE))
    assert after != source
    original.pool = original.one = module.pool = module.one = torch.nn.Identity()
    torch.testing.assert_close(torch.jit.script(module)(*INPUTS[0]), original(*INPUTS[0]))
    assert export_fault(module, INPUTS, AXES, reference=original) is None


@pytest.mark.parametrize(
    ("result", "is_fixed"),
    [("F.interpolate(self.conv(x), x.shape[2:]).squeeze(1)", True), ("self.pool(self.conv(x)).squeeze(2)", False)],
)
def test_a_run_removes_an_if_unless_a_larger_input_may_need_it(repo, result, is_fixed):
    layers = "self.conv, self.pool = nn.Conv1d(2, len('a'), 1), nn.MaxPool1d(5000, ceil_mode=True)"
    repo.write("model.py", model(f"return {result}", layers))
    repo.script("(torch.randn(2, 2, 8),)", {"x": {0: "batch", 2: "time"}}, ["x"], "dynamo=False")
    assert bool(repo.fix().project.changes) == is_fixed


def test_a_layer_that_is_wrapped_in_its_own_place_is_not_followed_for_ever():
    init = "self.head = nn.Conv2d(3, 1, 1)\nself.head = nn.Sequential(self.head, nn.ReLU())"
    assert all(finding.hint for finding in findings(model("return self.head(x).squeeze(1)", init), "squeeze"))
