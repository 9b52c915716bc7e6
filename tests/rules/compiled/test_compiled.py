"""The rules for compiled operators, on each way that repositories wrap a kernel."""

import importlib
import sys
import textwrap
import types

import pytest
import torch
import torchvision

import support
from support.exports import assert_exports
from support.kernels import (
    attention_inputs,
    attention_reference,
    dcn_v3_reference,
    flownet_reference,
    resample_reference,
    roi_pool_reference,
    sampler_reference,
)

SECOND = "x, offset, mask, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, deformable_groups=1"
CALL = "ext.modulated_deform_conv_forward(x, weight, bias, offset, mask, stride, padding, dilation, deformable_groups)"


def wrapper(parameters=SECOND, body=f"return {CALL}", imports="import some_ext as ext", more=""):
    return (
        f"import torch\n{imports}\n\n\nclass Op(torch.autograd.Function):\n    @staticmethod\n"
        f"    def forward(ctx, {parameters}):\n{textwrap.indent(textwrap.dedent(body).strip(), ' ' * 8)}\n"
        f"{more}\n\nrun = Op.apply\n"
    )


def fixed_module(source):
    return support.load(support.fixed(source, "compiled"))


def operands(sets=2, size=(4, 3)):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 4, 7, 6), torch.randn(6, 4, 3, 3)
    return x, torch.randn(2, 18 * sets, *size), torch.rand(2, 9 * sets, *size), weight, torch.randn(6)


def assert_close(got, want):
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


def test_first_version_with_buffers_and_a_bias_that_is_only_a_flag():
    body = """
        assert bias is False
        ctx.stride, ctx.padding = _pair(stride), _pair(padding)
        ctx.dilation = _pair(dilation)
        weight = weight.type_as(input)
        output = input.new_empty(1)
        if not input.is_cuda:
            return torchvision.ops.deform_conv2d(input, offset, weight, None, stride, padding, dilation)
        ext.deform_conv_forward(input, weight, offset, output, dW=ctx.stride[1], dH=ctx.stride[0], pad=ctx.padding,
                                gap=ctx.dilation, sets=deform_groups, step=min(im2col_step, input.size(0)))
        return output
    """
    parameters = "input, offset, weight, stride, padding, dilation, groups, deform_groups, bias=False, im2col_step=32"
    source = wrapper(parameters, body, "import torchvision\nimport some_ext as ext")
    x, offset, _, weight, _ = operands()
    want = torchvision.ops.deform_conv2d(x, offset, weight, None, 2, 1)
    assert_close(fixed_module(source).run(x, offset, weight, 2, 1, 1, 1, 2), want)


@pytest.mark.parametrize(
    "imports",
    [
        "import some_ext as ext",
        "from somewhere import _C as ext",
        "try:\n    import some_ext as ext\nexcept ImportError:\n    pass",
        "try:\n    import some_ext as ext\nexcept ImportError:\n    print('not built')",
        "try:\n    import some_ext as ext\nexcept ImportError:\n    ext = None",
    ],
)
def test_runs_without_the_extension(imports):
    x, offset, mask, weight, bias = operands()
    want = torchvision.ops.deform_conv2d(x, offset, weight, bias, 2, 1, 1, mask)
    assert_close(fixed_module(wrapper(imports=imports)).run(x, offset, mask, weight, bias, 2, 1, 1, 1, 2), want)


def test_a_built_kernel_serves_every_run_but_export(monkeypatch):
    kernel = types.SimpleNamespace(modulated_deform_conv_forward=lambda x, *_: torch.full((1,), 7.0))
    monkeypatch.setitem(sys.modules, "some_ext", kernel)
    run = fixed_module(wrapper()).run
    x, offset, mask, weight, bias = operands()
    assert run(x, offset, mask, weight).item() == 7
    assert_exports(
        lambda x, offset, mask: run(x, offset, mask, weight, bias, 2, 1, 1, 1, 2),
        lambda x, offset, mask: torchvision.ops.deform_conv2d(x, offset, weight, bias, 2, 1, 1, mask),
        [(x, offset, mask)],
    )


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        (SECOND, f"mask = mask.sigmoid()\nreturn {CALL}"),
        (SECOND, f"offset *= 2\nreturn {CALL}"),
        (SECOND, f"offset.clamp_(-1, 1)\nreturn {CALL}"),
        (SECOND, f"return {CALL}.relu()"),
        (SECOND, f"out = {CALL}\nout = out + x\nreturn out"),
        (SECOND, f"if stride > 1:\n    return x\nreturn {CALL}"),
        (SECOND, f"return {CALL.replace('mask', 'mask * 2')}"),
        (SECOND, f"return {CALL.replace('padding', 'padding + 1')}"),
        (SECOND, f"return {CALL.replace('bias', '-bias')}"),
        (SECOND, f"return {CALL.replace('dilation', '2')}"),
        (SECOND, f"stride, padding = padding, stride\nreturn {CALL}"),
        (f"{SECOND}, offset_scale=2", f"return {CALL[:-1]}, offset_scale)"),
        (f"{SECOND}, scale=2", f"return {CALL[:-1]}, scale * 2)"),
    ],
)
def test_a_modified_operator_is_reported_and_left(parameters, body):
    [finding] = support.findings(wrapper(parameters, body), "compiled")
    assert (finding.rule, finding.fix) == ("deform-conv", None)


def test_a_symbolic_may_be_meant_for_a_plugin():
    more = "\n    @staticmethod\n    def symbolic(g, *args):\n        return g.op('plugin::DCN', *args)\n"
    [finding] = support.findings(wrapper(more=more), "compiled")
    assert not finding.fix.safe


def test_the_checks_around_a_kernel_are_no_business_of_other_rules():
    source = wrapper(body=f"assert x.shape[0] % 2 == 0\nassert x.isfinite().all()\nreturn {CALL}")
    assert [finding.rule for finding in support.findings(source)] == ["deform-conv"]


PACKAGE = {
    "vendored_ops/__init__.py": "from .conv import run\nfrom .pool import Op\n",
    "vendored_ops/conv.py": wrapper(imports="from . import conv_cuda as ext"),
    "vendored_ops/pool.py": wrapper("x", "return ext.pool_forward(x)", "from . import pool_cuda as ext"),
    "other.py": wrapper("x", "return ext.nms_forward(x)", "import nms_cuda as ext"),
}


def test_the_package_of_an_operator_imports_without_its_other_extensions(tmp_path, monkeypatch):
    files = support.fixed_files(PACKAGE, "compiled")
    assert files["other.py"].decode() == PACKAGE["other.py"]
    (tmp_path / "vendored_ops").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.syspath_prepend(tmp_path)
    x, offset, mask, weight, _ = operands(1, (5, 4))
    assert importlib.import_module("vendored_ops").run(x, offset, mask, weight).shape == (2, 6, 5, 4)
    left = support.findings(files, "compiled")
    assert {(finding.rule, finding.path.name) for finding in left} == {
        ("extension-call", "pool.py"),
        ("extension-call", "other.py"),
    }


def test_an_import_error_that_chooses_the_model_is_kept():
    user = "try:\n    from vendored_ops import run\nexcept ImportError:\n    run = None\n"
    files = support.fixed_files({**PACKAGE, "net.py": user}, "compiled")
    assert b"except ImportError" not in files["vendored_ops/conv.py"] + files["vendored_ops/pool.py"]


@pytest.mark.parametrize(
    ("imports", "name"),
    [
        ("from mmcv.ops import modulated_deform_conv2d as conv", "conv"),
        ("import mmcv.ops", "mmcv.ops.modulated_deform_conv2d"),
    ],
)
def test_mmcv_function(imports, name):
    source = support.model(f"return {name}(x, o, m, w, b, 2, 1, 1, 1, 2)", arguments="x, o, m, w, b", above=imports)
    x, offset, mask, weight, bias = given = operands()
    assert_close(
        fixed_module(source).Model()(*given), torchvision.ops.deform_conv2d(x, offset, weight, bias, 2, 1, 1, mask)
    )


def test_mmcv_layer(monkeypatch):
    class ModulatedDeformConv2dPack(torchvision.ops.DeformConv2d):
        deform_groups = 1

        def __init__(self):
            super().__init__(4, 2, 3)
            self.conv_offset = torch.nn.Conv2d(4, 27, 3)

        def forward(self, x):
            first, second, mask = self.conv_offset(x).chunk(3, 1)
            return super().forward(x, torch.cat([first, second], 1), mask.sigmoid())

    monkeypatch.setitem(
        sys.modules, "mmcv.ops", types.SimpleNamespace(ModulatedDeformConv2dPack=ModulatedDeformConv2dPack)
    )
    above = "from mmcv.ops import ModulatedDeformConv2dPack"
    source = support.model("return self.conv(x)", "self.conv = nn.Sequential(ModulatedDeformConv2dPack())", above=above)
    inputs = [(torch.randn(2, 4, 6, 7),), (torch.randn(1, 4, 9, 3),)]
    assert_exports(support.build(support.fixed(source, "compiled")), support.build(source), inputs, axes=[(0, 2, 3)])


def test_torchvision_function_and_subclass():
    above = """
        import torchvision


        class Packed(torchvision.ops.DeformConv2d):
            def forward(self, x):
                return super().forward(x, x.repeat(1, 9, 1, 1))
    """
    forward = "return torchvision.ops.deform_conv2d(self.a(x), x, weight=self.a.weight[:, :, :1, :1])"
    source = support.model(forward, "self.a = Packed(2, 2, 3, padding=1)", above=above)
    inputs = [(torch.randn(2, 2, 6, 7),), (torch.randn(1, 2, 9, 3),)]
    assert_exports(support.build(support.fixed(source, "compiled")), support.build(source), inputs, axes=[(0, 2, 3)])


def test_a_layer_of_the_projects_own_with_a_known_name_is_left():
    files = {"layers.py": "class DeformConv2d: ...\n"}
    files["model.py"] = support.model(
        "return self.a(x)", "self.a = DeformConv2d()", above="from layers import DeformConv2d"
    )
    assert support.findings(files, "compiled") == []


def test_deformable_attention_binds_by_the_kernels_order():
    body = "return ext.ms_deform_attn_forward(v, hw, first, at.type_as(v), w, im2col_step=64)"
    value, shapes, starts, locations, weights = given = attention_inputs(2, 3, [(4, 5), (2, 2)])
    got = fixed_module(wrapper("v, at, w, hw, first", body)).run(value, locations, weights, shapes, starts)
    assert_close(got, attention_reference(*given))


def test_vendored_correlations():
    a, b = torch.randn(2, 1, 3, 5, 6)
    names = "pad_size, kernel_size, max_displacement, stride1, stride2, corr_multiply"
    body = f"out = a.new()\ncorrelation_cuda.forward(a, b, a.new(), b.new(), out, {names})\nreturn out"
    run = fixed_module(wrapper(f"a, b, {names}", body, "import correlation_cuda")).run
    assert_close(run(a, b, 4, 1, 4, 1, 2, 1), flownet_reference(a, b, 4, 1, 4, 1, 2))
    names = "kernel_size, patch_size, stride, padding, dilation_patch"
    body = (
        f"h, w = ctx.patch = _pair(patch_size)\nreturn correlation.forward(a, b, {names.replace('patch_size', 'h, w')})"
    )
    run = fixed_module(wrapper(f"a, b, {names}", body, "import sampler_backend as correlation")).run
    assert_close(run(a, b, 1, 3, 1, 0, 2), sampler_reference(a, b, patch=3, step=2))


@pytest.mark.parametrize(
    ("above", "forward", "hints"),
    [
        ("from project import _C", "return _C.nms(x)", [False]),
        ("from torch.utils.cpp_extension import load\nfused = load('f', ['f.cu'])", "return fused.act(x)", [False]),
        ("import fast_cuda", "if x.is_cuda:\n    return fast_cuda.act(x)\nreturn x.relu()", [True]),
        ("import kornia", "return kornia.filters.sobel(x)", []),
        ("", "return torch._C._nn.gelu(x)", []),
    ],
)
def test_other_extensions_are_reported(above, forward, hints):
    assert [finding.hint for finding in support.findings(support.model(forward, above=above), "compiled")] == hints


V3 = "input, offset, mask, kernel_h, kernel_w, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, group"
V3 += ", group_channels, offset_scale, im2col_step"
V3_BODY = f"args = [{V3}]\nif remove_center:\n    args.append(remove_center)\nreturn ext.dcnv3_forward(*args)"
ROI = "input, rois, offset, spatial_scale, pooled_size, no_trans, group_size, part_size, sample_per_part, trans_std"
ROI_BODY = f"output, count = ext.dcn_v2_psroi_pooling_forward({ROI})\nreturn output"


@pytest.mark.parametrize(("kernel", "centre", "dynamo"), [((3, 2), 0, False), ((3, 3), 1, False), ((3, 3), 0, True)])
def test_dcn_v3(kernel, centre, dynamo):
    run = fixed_module(wrapper(f"{V3}, remove_center", V3_BODY)).run
    torch.manual_seed(0)
    taps = 2 * (kernel[0] * kernel[1] - centre)
    sizes = [(2, 5, 6, 3, 4), (3, 4, 3, 2, 2)]
    inputs = [
        (torch.randn(n, h, w, 4), torch.randn(n, r, c, 2 * taps), torch.rand(n, r, c, taps)) for n, h, w, r, c in sizes
    ]
    assert_exports(
        lambda *given: run(*given, *kernel, 2, 1, 1, 0, 1, 2, 2, 2, 1.5, 64, centre),
        lambda *given: dcn_v3_reference(*given, kernel, (2, 1), (1, 0), (1, 2), 2, 1.5, centre),
        inputs,
        axes=[(0, 1, 2)] * 3,
        opset=18,
        dynamo=dynamo,
    )


@pytest.mark.parametrize(
    ("fixed", "groups", "parts", "dynamo"), [(True, 1, 3, False), (False, 2, 2, False), (False, 1, 3, True)]
)
def test_deformable_roi_pooling(fixed, groups, parts, dynamo):
    run = fixed_module(wrapper(ROI, ROI_BODY)).run
    torch.manual_seed(0)
    boxes = torch.tensor([[0, 1.5, 2.5, 9.2, 7.7], [1, -6.5, -3, 4, 30], [1, 5, 5, 4, 4], [0, 90, 90, 99, 99]])
    sizes = [(2, 6, 7, 2), (3, 9, 4, 4), (2, 3, 3, 3)]
    inputs = [(torch.randn(n, 4 * groups**2, h, w), boxes[:k], torch.randn(k, 4, parts, parts)) for n, h, w, k in sizes]
    options = 0.47, 3, fixed, groups, parts, 2, 0.1
    assert_exports(
        lambda *given: run(*given, *options),
        lambda *given: roi_pool_reference(*given, *options),
        inputs,
        axes=[(0, 2, 3), (0,), (0,)],
        opset=18,
        dynamo=dynamo,
    )


@pytest.mark.parametrize("smooth", [True, False])
def test_flownet_warp(smooth):
    body = (
        "out = input1.new(*input1.shape).zero_()\next.forward(input1, input2, out, kernel_size, bilinear)\nreturn out"
    )
    source = wrapper("input1, input2, kernel_size=1, bilinear=True", body, "import resample2d_cuda as ext")
    run = fixed_module(source).run
    torch.manual_seed(0)
    inputs = [(torch.randn(n, 3, h, w), 3 * torch.randn(n, 2, h, w)) for n, h, w in [(2, 4, 5), (1, 7, 3)]]
    reference = lambda *given: resample_reference(*given, smooth)  # noqa: E731
    assert_exports(lambda *given: run(*given, 1, smooth), reference, inputs, axes=[(0, 2, 3)] * 2)
    with pytest.raises(AssertionError, match="larger kernel"):
        run(*inputs[0], 3)


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        (f"{V3}, remove_center", V3_BODY.replace("append(remove_center)", "append(1 - remove_center)")),
        (f"{V3}, remove_center, softmax", V3_BODY.replace("*args", "*args, softmax")),
        (ROI, ROI_BODY.replace("return output", "return count")),
        (ROI, ROI_BODY.replace("spatial_scale", "1 / spatial_scale")),
    ],
)
def test_a_modified_published_kernel_is_reported_and_left(parameters, body):
    [finding] = support.findings(wrapper(parameters, body), "compiled")
    assert (finding.rule, finding.fix) == ("published-kernel", None)


@pytest.mark.parametrize(
    ("twin", "rule"),
    [
        ("def gate_pytorch(x, gain): ...", "kernel-twin"),
        ("def naive_gate(gain, x, eps=1): ...", "kernel-twin"),
        ("def gate_pytorch(x): ...", "extension-call"),
        ("def gate_pytorch(x, gain, bias): ...", "extension-call"),
        ("def norm_pytorch(x, gain): ...", "extension-call"),
        ("def gate(x, gain): ...", "extension-call"),
        ("def gate_torch(x, gain):\n    return Op.apply(x, gain)", "extension-call"),
    ],
)
def test_a_twin_is_named_as_one_and_takes_the_same_parameters(twin, rule):
    source = wrapper("x, gain", "return ext.gate_forward(x, gain)", "import gate_cuda as ext") + twin
    assert [finding.rule for finding in support.findings(source, "compiled")] == [rule]


def test_a_run_uses_the_twin_where_the_extension_is_not_built(repo):
    imports = "import gate_cuda as ext\nfrom importlib.metadata import version\nVERSION = version('ext')"
    twin = "def gate_ref(gain, x):\n    return x * gain\n"
    repo.write("ops.py", wrapper("x, gain", "return ext.gate_forward(x, gain)", imports) + twin)
    guided = repo.model("return run(x, 2.0)", above="from ops import run").fix()
    assert guided.confirmed
    assert [finding.rule for finding in guided.fixed] == ["extension-import", "kernel-twin"]
    assert guided.after.reference == "the rewritten model run eagerly"
