"""Whatever a model is made of and however it is spelled, `fix` keeps what it computes."""

import re
from unittest import mock

import torch
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from support import build, fixed
from support.steps import MATCHES, NEAR_MISSES

quick = settings(
    max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
shapes = st.tuples(st.integers(1, 3), st.just(3), st.integers(1, 9), st.integers(1, 9))
_IMPORTS = {
    "F.": "import torch.nn.functional as F",
    "fn.": "from torch.nn import functional as fn",
    "torch.nn.functional.": "",
}


@st.composite
def steps(draw):
    text = draw(st.sampled_from(MATCHES + NEAR_MISSES)).replace("@k", str(draw(st.integers(2, 4))))
    return re.sub(r"«(.*?)»", lambda match: draw(st.sampled_from(match[1].split("|"))), text)


@st.composite
def models(draw):
    """The source, and its comments."""
    lines = "\n".join(draw(st.lists(steps(), min_size=1, max_size=4))).split("\n")
    comments = [f"# note {number}" for number in range(len(lines)) if draw(st.booleans())]
    for comment in comments:
        number = int(comment.split()[-1])
        margin = re.match(" *", lines[number])[0]
        lines[number] = draw(st.sampled_from([f"{lines[number]}  {comment}.", f"{margin}{comment}.\n{lines[number]}"]))
    body = "\n".join([*lines, "return x"])
    text = ""
    if draw(st.booleans()):
        text, body = f"def step(x):\n{_indented(body, 1)}\n\n\n", "return step(x)"
    text += f"class Model(nn.Module):\n    def forward(self, x):\n{_indented(body, 2)}"
    functional = draw(st.sampled_from(list(_IMPORTS)))
    text = re.sub(r"\bx\b", draw(st.sampled_from(["x", "input", "größe"])), text.replace("F.", functional))
    text = f"import math\nimport numpy as np\nimport torch\nfrom torch import nn\n{_IMPORTS[functional]}\n\n{text}\n"
    unit, newline = draw(st.sampled_from(["    ", "  ", "\t"])), draw(st.sampled_from(["\n", "\r\n"]))
    return text.replace("    ", unit).replace("\n", newline), comments


def _indented(text, levels):
    return "\n".join("    " * levels + line for line in text.split("\n"))


def _outcome(module, shape, scale):
    x = (torch.randn(shape, generator=torch.Generator().manual_seed(0)) * scale).requires_grad_()
    try:
        y = module(x)
    except Exception as error:
        return type(error)
    return y.detach(), torch.autograd.grad(y.sum(), x, allow_unused=True) if y.requires_grad else None


@quick
@given(
    models(), st.lists(shapes, min_size=2, max_size=3), st.booleans(), st.sampled_from(["onnxruntime", "tensorrt-7"])
)
def test_a_fix_keeps_what_the_model_computes(generated, sizes, unsafe_fixes, target):
    before, comments = generated
    after = fixed(before, unsafe_fixes=unsafe_fixes, target=target)  # which also requires a quiet second run
    event(f"changed: {after != before}")
    assert all(f"{comment}." in after for comment in comments)
    original, rewritten = build(before), build(after)
    for shape, scale in zip(sizes, (3, 0.1, 1), strict=False):
        expected = _outcome(original, shape, scale)
        event(f"runs: {isinstance(expected, tuple)}")
        if not isinstance(expected, tuple):
            continue  # code that could not run may start to
        torch.testing.assert_close(_outcome(rewritten, shape, scale), expected, msg=lambda text: f"{text}\n{after}")
        if not unsafe_fixes:
            with mock.patch("torch.onnx.is_in_onnx_export", return_value=True):
                exported = _outcome(rewritten, shape, scale)
            assert isinstance(exported, tuple), after
            torch.testing.assert_close(exported[0], expected[0], msg=lambda text: f"{text}\n{after}")
