import pytest

from support import build, export_fault, findings, fixed, model
from support.branches import assert_cured, images

AMOUNTS = {
    "if and else": """
        if x.size(3) % 4 == 0:
            extra = 1
        else:
            extra = 4 - x.size(3) % 4
        return F.pad(x, (0, extra))
    """,
    "an expression": """
        w = x.size(3)
        return F.pad(x, (0, 0 if w % 4 == 0 else 4 - w % 4))
    """,
    "a default that is overwritten": """
        rows, cols = 0, 0
        if x.size(2) % 2:
            rows = 1
        if not 6 <= x.size(3) < 9:
            cols += 2
        return F.pad(x, (0, cols, 0, rows))
    """,
    "entries of a list": """
        padding = [0, 0, 0, 0]
        if x.size(-2) != 8:
            padding[3] = 1  # one more row
        if x.size(-1) > 8:
            padding[1] = 1
        return F.pad(x, padding, "reflect")
    """,
    "two amounts": """
        h, w = x.shape[2:]
        if h > w or w == 10:
            top = h - 3
            left = 0
        else:
            top = 0
            left = top + w - 2
        return F.pad(x, (left, 0, top, 0))
    """,
    "a tuple": """
        pads = (1, 1) if x.size(2) % 2 else (0, x.size(3))
        return F.pad(x, pads)
    """,
    "a chain": """
        w = x.size(3)
        if w < 6:
            extra = 3
        elif w < 9:
            extra = 2
        else:
            extra = 0
        return F.pad(x, (extra, 0))
    """,
    "an open end": "rest = x.size(3) % 4\nreturn x[..., : -rest or None]",
    "an open end in an expression": "rest = x.size(3) % 4\nreturn x[:, :, :, : None if rest == 0 else -rest]",
}

CHOICES = {
    "a pool": "if x.size(2) > 7:\n    x = F.avg_pool2d(x, 2)\nreturn x.cumsum(2)",
    "two layers": "if x.shape[2:] == (8, 8):\n    y = self.a(x)\nelse:\n    y = self.b(x)\n    y = y.relu()\nreturn y",
    "an early return": "if x.size(0) == 1:\n    return self.a(x)\ny = self.b(x)\nreturn y * y",
    "pad or cut": "w = x.size(3)\nif w < 9:\n    x = F.pad(x, (9 - w, 0))\nelse:\n    x = x[..., :9]\nreturn x",
    "a scale": "scale = 0.5 if x.size(2) > 7 else 1.0\nreturn x * scale",
    "a turn": "tall = x.size(2) > x.size(3)\nif tall:\n    x = x.transpose(2, 3)\nreturn self.b(x)",
    "a swap": "a, b = x, x * 2\nif x.size(2) > 7:\n    a, b = b, a\nreturn a - b",
    "a fixed operand": "if self.a is not None and x.size(2) > 7:\n    x = self.a(x)\nreturn x",
    "an end in a variable": "rest = x.size(3) % 4\nend = -rest if rest else None\nreturn x[..., :end]",
}
INIT = "self.a = nn.Conv2d(3, 3, 1)\nself.b = nn.Conv2d(3, 3, 3)"


def with_hints(source):
    return assert_cured(source, images(), unsafe_fixes=True)


@pytest.mark.parametrize("name", AMOUNTS)
def test_an_amount_is_chosen_in_the_graph(name):
    assert_cured(model(AMOUNTS[name]), images())


@pytest.mark.parametrize("name", CHOICES)
def test_both_arms_are_worked_out(name):
    with_hints(model(CHOICES[name], INIT))


def test_on_dynamo():
    assert_cured(model(AMOUNTS["two amounts"]), images(), "dynamo")


def test_a_comment_in_a_replaced_branch_is_kept():
    assert "# one more row" in fixed(model(AMOUNTS["entries of a list"]), "branches")


@pytest.mark.parametrize("name", CHOICES)
def test_the_source_alone_gives_only_a_hint(name):
    assert [finding.hint for finding in findings(model(CHOICES[name], INIT), "branches")] == [True]


@pytest.mark.parametrize(
    "arm", ["x.mul_(2)", "x[:, 0] = 0", "self.count = 1", "x = None", "for _ in range(2):\n        x = x + 1"]
)
def test_an_arm_that_cannot_be_chosen_gets_advice(arm):
    [finding] = findings(model(f"if x.size(2) > 7:\n    {arm}\nreturn x"), "branches")
    assert finding.fix is None
    assert finding.advice


def test_a_division_that_the_test_protects_is_not_safe():
    [finding] = findings(
        model("rest = x.size(3) % 4\nn = 8 // rest if rest > 1 else 0\nreturn F.pad(x, (0, n))"), "branches"
    )
    assert not finding.fix.safe


def test_a_branch_that_only_leads_to_checks_is_none():
    body = """
        if x.size(3) > 8:
            if self.lenient:
                assert x.any()
            else:
                raise ValueError
        return x
    """
    assert findings(model(body), "branches") == []


@pytest.mark.parametrize(
    ("forward", "plain"),
    [
        (AMOUNTS["an expression"], "F.pad(x, (0, (4 - w % 4) % 4))"),
        ("n = 0\nif x.size(3) % 4:\n    n = 4 - x.size(3) % 4\nreturn F.pad(x, (0, n))", "n = (4 - x.size(3) % 4) % 4"),
        (
            "if x.shape[-2:] == (8, 8) or len(x) > 2:\n    x = x / 2\nreturn x",
            "(x.shape[-2] == 8) & (x.shape[-1] == 8)",
        ),
    ],
)
def test_no_helper_is_written_where_a_plain_form_serves(forward, plain):
    after = with_hints(model(forward))
    assert plain in after
    assert after.count("def _") == ("_exporting" in after)


def test_a_test_that_the_tracer_freezes_is_not_joined_by_an_operator():
    source = model("h, w = int(x.size(2)), x.size(3)\nif h > 7 and w > 7:\n    x = x / 2\nreturn x")
    assert export_fault(build(fixed(source, "branches", unsafe_fixes=True)), images()[:1], [{}]) is None


def test_a_call_that_is_only_named_like_a_message():
    logger = "import logging\nlog = logging.getLogger()"
    for call, is_safe in ("log.info('large')", True), ("self.info(x)", False), ("print(x.zero_())", False):
        [finding] = findings(model(f"if x.size(2) > 7:\n    {call}\nreturn x", above=logger), "branches")
        assert finding.fix.safe is is_safe
