"""The graph check for TensorRT's parsers."""

import pytest

AXES = {"x": {0: "batch", 2: "height", 3: "width"}}
SAMPLE = "y = F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1).tanh(), align_corners=False)"


def check(repo, line, target, options="opset_version=16", **request):
    repo.script("(torch.randn(2, 3, 8, 8),)", AXES, options=f"dynamo=False, {options}")
    return repo.model(f"x = x + 1\n{line}\nreturn y * 2").verify(target, **request)


@pytest.mark.parametrize(
    ("line", "options", "target", "reason"),
    [
        (SAMPLE, "opset_version=20", "tensorrt-10", "as 'nearest'"),
        (SAMPLE, "opset_version=16", "tensorrt-7", "no importer for GridSample"),
        ("y = x[:, 1:]", "opset_version=16, do_constant_folding=False", "tensorrt-8", "axes of a Slice"),
        ("y = F.pad(x, (1, 1))", "opset_version=11", "tensorrt-7", "amounts of a Pad"),
        ("y = x[:1].reshape(x[:1].shape).squeeze(0)", "opset_version=16", "tensorrt-10", "differ in rank"),
        ("y = x.scatter_add(1, (x > 0).long(), x)", "opset_version=16", "tensorrt-8", "ignores the reduction"),
    ],
)
def test_a_refused_node_is_a_fault_at_its_line(repo, line, options, target, reason):
    verification = check(repo, line, target, options)
    (fault,) = verification.faults
    assert (fault.kind, fault.places[0].code) == ("target-refuses", line)
    assert reason in fault.message


def test_what_a_parser_takes_is_confirmed(repo):
    assert check(repo, SAMPLE, "tensorrt-8").confirmed
    assert check(repo, SAMPLE, "onnxruntime", "opset_version=20").confirmed


def test_our_own_fix_is_not_confirmed_for_a_parser_that_refuses_it(repo):
    line = "y, at = F.max_pool2d(x, 2, return_indices=True)"
    repo.script("(torch.randn(2, 3, 8, 8),)", {"x": {0: "batch"}}, options="dynamo=False, opset_version=16")
    result = repo.model(f"{line}\nreturn F.max_unpool2d(y, at, 2)").fix("tensorrt-10.16")
    assert [finding.rule for finding in result.fixed] == ["max-unpool"]
    (fault,) = result.after.faults
    assert "gives no indices from a MaxPool" in fault.message
    assert fault.places[0].code == line


def test_an_opset_above_the_parsers_is_only_a_warning(repo):
    verification = check(repo, "y = x", "tensorrt-8", "opset_version=18")
    assert verification.confirmed
    assert "opset 18" in verification.exports[0].warnings[0].message


def test_a_pooling_batch_that_can_pass_cudnns_limit(repo):
    line = "y = F.avg_pool1d(x.permute(0, 2, 3, 1).reshape(-1, 1, 3), 2)"
    assert "grows with" in check(repo, line, "tensorrt-10").exports[0].warnings[0].message
    (fault,) = check(repo, line, "tensorrt-10", axes=("batch=1:2", "height=1:256", "width=1:256")).faults
    assert "131,072" in fault.message
    assert check(repo, line, "tensorrt-10", axes=("batch=1:2", "height=1:64", "width=1:64")).confirmed
