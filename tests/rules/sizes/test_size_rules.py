"""The rules of the `sizes` family without a run: what they write, that it is right, and what they leave alone."""

import textwrap

import pytest
import torch

import support

ABOVE = "import math\n\nimport numpy as np"
INIT = "self.stride, self.ratio, self.limit = 3, 0.7, 9"
SHAPES = [(2, 4, 12, 18), (1, 4, 90, 7), (3, 4, 5, 31), (2, 4, 49, 64), (1, 4, 170, 16)]
AXES = [{0: "batch", 2: "height", 3: "width"}]


def source(body):
    return support.model("b, c, h, w = x.shape\n" + textwrap.dedent(body).strip("\n"), INIT, above=ABOVE)


def rewritten(body, **settings):
    return support.fixed(source(body), "sizes", **settings)


NUMBERS = {
    "int(h)": "h",
    "int(h / 2)": "h // 2",
    "int(h * w / 4.0)": "h * w // 4",
    "int((h - 20) / 8)": "_sym_trunc((h - 20) / 8)",
    "int(h * 0.5)": "h // 2",
    "int(0.1 * h)": "h // 10",
    "math.ceil(h * 0.75)": "(h * 3 + 3) // 4",
    "int(h / 2.5)": "h * 2 // 5",
    "math.ceil(h / w)": "(h + w - 1) // w",
    "int(max(h - 20, 0) / w)": "_sym_max(h - 20, 0) // w",
    "int(h * 0.7)": "_scaled_size(h, 0.7)",
    "int(self.ratio * h)": "_scaled_size(h, self.ratio)",
    "int(h * self.ratio + 0.5)": "_sym_int(_exact_mul(h, self.ratio) + 0.5)",
    "int(h / 0.3)": "h * 10 // 3",
    "int(h / 0.333)": "_sym_int(_exact_div(h, 0.333))",
    "int(2 / h * h)": "_sym_int(_exact_div(2, h) * h)",
    "int(x.numel() / (h - 1))": "_sym_int(_exact_div(x.numel(), h - 1))",
    "int(np.ceil(h / 8) * 8 - h)": "(h + 7) // 8 * 8 - h",
    "int(math.ceil(float(h) / self.stride))": "(h + self.stride - 1) // self.stride",
    "math.ceil((h - 20) / 8)": "_ceil_div(h - 20, 8)",
    "math.floor((h - 20) / 8)": "_sym_floor((h - 20) / 8)",
    "round(h / 2)": "_sym_round(h / 2)",
    "int(round(h / 32.0) * 32)": "_sym_round(h / 32.0) * 32",
    "2 ** math.ceil(math.log2(w))": "2 ** _sym_ceil(_sym_log2(w))",
    "divmod(h, 4)[1]": "(h // 4, h % 4)[1]",
    "max(h - 20, 0)": "_sym_max(h - 20, 0)",
    "min(h, w, self.limit)": "_sym_min(_sym_min(h, w), self.limit)",
    "max([h, w])": "_sym_max(h, w)",
    "int(np.clip(h, 8, 50))": "_sym_int(_sym_min(_sym_max(h, 8), 50))",
    "int(min(1.0, h / 16) * 8)": "_sym_trunc(_sym_fmin(1.0, h / 16) * 8)",
    "max(math.ceil(h / 2), 4)": "_sym_max((h + 1) // 2, 4)",
    "-(-h // 8)": "(h + 7) // 8",
    "-h // self.stride": "(-h - -h % self.stride) // self.stride",
    "(h - 1 | 15) + 1": "(h - 1 - (h - 1) % 16 + 15) + 1",
    "h + 7 & ~7": "h + 7 - (h + 7) % 8",
    "h - 20 & 3": "(h - 20) % 4",
    "len(x.relu())": "x.relu().shape[0]",
    "torch.numel(x.relu())": "x.relu().numel()",
}


@pytest.mark.parametrize(("before", "after"), NUMBERS.items())
def test_spelling(before, after):
    assert f"        n = {after}\n" in rewritten(f"n = {before}\nreturn n", unsafe_fixes=True)


def assert_right(before, after):
    inputs = [(torch.randn(shape),) for shape in SHAPES]
    original, new = support.build(before), support.build(after)
    for arguments in inputs:
        torch.testing.assert_close(new(*arguments), original(*arguments), rtol=0, atol=0)
    assert support.export_fault(original, inputs, AXES)
    assert support.export_fault(new, inputs, AXES, reference=original, quiet=True) is None


def test_every_spelling_is_exact_in_eager_and_in_the_graph():
    body = "\n".join(f"n{index} = {text}" for index, text in enumerate(NUMBERS))
    body += f"\nreturn [x.new_zeros(n + 99) for n in ({', '.join(f'n{index}' for index in range(len(NUMBERS)))})]"
    assert_right(source(body), rewritten(body, unsafe_fixes=True))


def test_a_factor_that_is_only_rounded_becomes_exact_where_it_is_assigned():
    body = """
        scale = min(80 / h, 133 / w)
        return x.new_zeros(int(h * scale), int(w * scale + 0.5))
    """
    after = rewritten(body)
    assert "scale = _sym_fmin(_exact_div(80, h), _exact_div(133, w))" in after
    assert_right(source(body), after)


def test_a_factor_with_other_uses_stays_float32_and_the_fix_says_so():
    body = "scale = 80 / h\nreturn x.new_zeros(int(h * scale)), x * scale"
    (finding,) = support.findings(source(body), "size-cast")
    assert "float32" in finding.fix.assumes
    assert "_exact" not in rewritten(body, unsafe_fixes=True)


def test_tensors_from_sizes():
    body = """
        levels = []
        for step in (1, 2):
            levels.append((h // step, w // step))
        return [
            torch.as_tensor(levels, dtype=torch.long, device=x.device),
            torch.Tensor([(w - 1) / 2.0, (h - 1) / 2.0]),
            torch.LongTensor([[h], [w]]),
            x.new_tensor((w, h)),
            x.new([w, 1]),
            torch.tensor(x.shape[:1]),
        ]
    """
    assert_right(source(body), rewritten(body, unsafe_fixes=True))


def test_rewritten_code_still_scripts_and_fx_traces():
    scripts = """
        n = min(h, 8) + int(h * 0.7) + math.ceil((w - 3) / 2) + int(max(h / 2, 1.5))
        return x.new_zeros(n) + torch.tensor([h, w]).sum()
    """
    traces = "return F.pad(x, (0, math.ceil((w - 3) / 2), 0, math.floor(h * 0.7)))"
    x = torch.randn(SHAPES[0])
    for body, compiler in ((scripts, torch.jit.script), (traces, torch.fx.symbolic_trace)):
        after = rewritten(body, unsafe_fixes=True)
        assert after != source(body)
        assert torch.equal(compiler(support.build(after))(x), compiler(support.build(source(body)))(x))


def test_a_union_is_still_narrowed_for_torchscript():
    above = """
        from typing import Union


        def trim(x, like: Union[torch.Tensor, int]):
            if isinstance(like, torch.Tensor):
                length = like.size(-1)
            else:
                length = like
            return x[..., :length]
    """
    before = support.model("return trim(x, x.shape[2] // 2)", above=above).replace(
        "Union[torch.Tensor, int]", "Union[int, T]"
    )
    before = before.replace("import Union\n", "import Union\n\nT = torch.Tensor\n")
    after = support.fixed(before, "size-type-test", unsafe_fixes=True)
    assert_right(before, after)
    x = torch.randn(SHAPES[0])
    assert torch.equal(torch.jit.script(support.build(after))(x), x[..., :6])


@pytest.mark.parametrize(
    "body",
    [
        "return x * int(self.ratio * 10) * max(self.stride, 1) * math.sqrt(self.limit)",
        "return x[:, :, : h // 2, : (w - 1) // 2]",
        "return x * len([h, w])",
        "return max(x.sum(), x.mean())",
        "return torch.Tensor(2, 3).fill_(1), torch.tensor([1, 2])",
        "h += 1\nreturn x.new_zeros(h)",
        "y = x.relu()\nz = y\nz *= h\nreturn y",
        "y = x.relu()\ny.data.mul_(2)\ny.data[0] = 1\nreturn y",
        "if min(h, w) < 8:\n    print(int(h))\nreturn x",
        "peak = x.relu().max().item()\nif peak > 9:\n    raise ValueError(peak)\nreturn x",
        "check_rows(len(x), h)\nreturn x",
        "return x.data if isinstance(x, Packed) else x",
        "int = len\nreturn x * int([h])",
        "if self.training:\n    x = x[:, :, : int(h * 0.7)]\nreturn x",
    ],
)
def test_left_alone(body):
    assert support.findings(source(body), "sizes") == []


@pytest.mark.parametrize(
    "body", ["return x / math.sqrt(x.size(-1))", "return x.view(-1, int(c / 2))", "return x * min(c, 2)"]
)
def test_what_may_be_a_channel_count_is_only_a_hint(body):
    (finding,) = support.findings(source(body), "sizes")
    assert finding.hint
    assert rewritten(body) == source(body)


@pytest.mark.parametrize(
    ("body", "is_safe"),
    [
        ("return x.view(b, c, int(h / 2), -1)", True),
        ("pad = math.ceil(h / 8) * 8 - h\nreturn F.pad(x, (0, pad))", True),
        ("pad = math.ceil(h / 8) * 8 - 20\nreturn F.pad(x, (0, pad // 2))", False),
        ("return F.avg_pool2d(x, int(h))", False),
        ("n = int(h)\nn += 1\nreturn x.new_zeros(n)", False),
        ("return x * np.ceil(h / 8)", False),
        ("return x * math.sqrt(h - 20)", False),
    ],
)
def test_a_fix_is_safe_only_if_every_use_takes_a_dynamic_size(body, is_safe):
    (finding,) = support.findings(source(body), "sizes")
    assert finding.fix.safe == is_safe


def test_len_keeps_working_for_a_list():
    before = support.model(
        "return sum(v.sum() for v in views) / len(views) if n else views.dim()", arguments="n, views"
    )
    after = support.fixed(before, "len-of-tensor", unsafe_fixes=True)
    assert after != before
    views = [torch.ones(2), torch.ones(4)]
    assert support.build(after)(1, views) == 3


@pytest.mark.parametrize(
    "body",
    [
        "return x + torch.FloatTensor(b, c, h, w).zero_() + x.new(x.size()).fill_(1) + torch.Tensor(h, 1).fill_(2)",
        "return x.index_select(3, torch.LongTensor(list(range(w - 1, -1, -1))))",
        "return x + torch.tensor([(i + 0.5) / w for i in range(w)], dtype=x.dtype)",
        "rows = list(range(b))\nreturn x[rows, x.mean((2, 3)).argmax(1)]",
        "y = x[:, :, :, :1] * x[:, :, None, :, 0]\ny[:, :, range(h), range(h)] = 0\nreturn y",
    ],
)
def test_blank_tensors_and_ranges_follow_the_input(body):
    inputs = [(torch.randn(shape),) for shape in SHAPES[:3]]
    original, after = support.build(source(body)), support.build(rewritten(body, unsafe_fixes=True))
    assert support.export_fault(original, inputs, AXES)
    assert support.export_fault(after, inputs, AXES, reference=original) is None


@pytest.mark.parametrize(
    "body",
    [
        "return x[range(2)]",
        "rows = list(range(b))\nrows.reverse()\nreturn x[rows]",
        "return torch.tensor([i for i in range(w) if i % 2])",
        "return torch.tensor([self.table[i] for i in range(w)])",
        "return torch.FloatTensor(3, 4)",
    ],
)
def test_other_ranges_and_constructors_are_not_rewritten(body):
    assert rewritten(body, unsafe_fixes=True) == source(body)


@pytest.mark.parametrize(
    "argument",
    ["x.shape[:2] + (h, w)", "x.shape", "list(x.shape)", "tuple(x.shape[2:])", "(h, w)", "[b] + [h] * 2", "b"],
)
def test_a_legacy_constructor_tells_a_shape_from_data_as_before(argument):
    body = f"return torch.FloatTensor({argument}).shape, x.new({argument}).shape"
    x = torch.ones(SHAPES[0])
    assert support.build(rewritten(body, unsafe_fixes=True))(x) == support.build(source(body))(x)


def test_a_size_that_the_constructor_measured_is_a_constant():
    measure = "side = kernel_for(3).shape[0]\nself.pad = (side // 2, side - 2)"
    use = "return F.pad(x, (max(self.pad[0], 0), max(self.pad[1], 0)))"
    assert support.findings(support.model(use, measure), "sizes") == []
    assert len(support.findings(support.model(f"{measure.replace('kernel_for(3)', 'x')}\n{use}"), "sizes")) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("np.ceil(h / 8).astype(int)", "(h + 7) // 8"),
        ("int(math.sqrt(h * h))", "_sym_trunc((h * h) ** 0.5)"),
        ("int(np.prod(x.shape[2:]) + h)", "_sym_int(_product(x.shape[2:]) + h)"),
    ],
)
def test_a_spelling_that_may_give_another_number_or_type_is_guarded(before, after):
    line = rewritten(f"n = {before}\nreturn n", unsafe_fixes=True).splitlines()[-2].strip()
    assert line.startswith(f"n = {after} if ")
    assert line.endswith(f" else {before}")
