import pytest

from support.loops import reported, watched_fix

START = "h = x.abs().mean(1) ; "
STEP = " ;     h = h * 0.6 ;     "
STOPS = [
    "for i in range(5):" + STEP + "if h.max() < 0.3: ;         break ; return h",
    "for i in range(5):" + STEP + "if i > 0 and not (h > 0.3).any().item(): ;         return h ; return h",
    "y = h.new_zeros(b, 5) ; for i in range(5):" + STEP + "y[:, i] = h[:, 0] ;     done = (h < 0.3).all(1)"
    " ;     if bool(done.all()): ;         break ; return y, done",
    "ys = [] ; for _ in range(5):" + STEP + "ys.append(h) ;     if torch.all(h < 0.3): ;         break"
    " ; return self.lin(torch.stack(ys, dim=1))",
    "ys = [h] ; for i in range(5):" + STEP + "if h.mean().item() < 0.2 or i == 3: ;         break ;     ys.append(h)"
    " ; return torch.cat(ys, -1)",
    "y = h ; for i in range(5):"
    + STEP
    + "y = torch.cat([y, h[:, :1]], dim=1) ;     if (h < 0.3).all(): ;         break"
    " ; return y",
    "y = h.new_zeros(b, 5) ; for i in range(5):" + STEP + "y[:, i] = h[:, 0] ;     if (h < 0.3).all(): ;         break"
    " ; return y[:, : i + 1]",
    "n = 0 ; while n < 5 and h.max() > 0.3:" + STEP + "n += 1 ; return h * n",
    "ys = [] ; while True:" + STEP + "ys += [h] ;     if h.max() < 0.3: ;         break ;     elif len(ys) == 5:"
    " ;         break ; return torch.stack(ys)",
]


@pytest.mark.parametrize("body", STOPS)
def test_the_graph_stops_where_the_loop_would(repo, body):
    watched_fix(repo, START + body, "early-stop")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("while True:" + STEP + "if h.max() < 0.3: ;         break ; return h", "largest number of steps"),
        (
            "ys = [] ; for i in range(5):" + STEP + "ys.append(h) ;     if h.max() < 0.3: ;         break ; return ys",
            "ys",
        ),
        ("for i in range(5):" + STEP + "if h.max() < 0.3: ;         h = -h ;         break ; return h", "h = -h"),
        ("for i in range(5):" + STEP + "self.h = h ;     if h.max() < 0.3: ;         break ; return self.h", "self.h"),
    ],
)
def test_no_break_is_just_dropped(body, cause):
    (finding,) = reported(START + body, "early-stop")
    assert finding.fix is None
    assert cause in finding.advice


@pytest.mark.parametrize(
    ("token", "is_undone"), [("(h * 9).long().masked_fill(done, 0)", False), ("(h * 9).long()", True)]
)
def test_the_test_is_only_skipped_where_finished_rows_are_masked(repo, token, is_undone):
    body = (
        "h = x[:, 0, 0].abs() ; y = h.new_zeros(b) ; done = h < 0 ; for i in range(9):" + STEP + f"token = {token}"
        " ;     y = y + token ;     done = done | (h < 0.3) ;     if done.all(): ;         break ; return y"
    )
    assert ("stops" in watched_fix(repo, START + body, "early-stop")) == is_undone


def test_a_length_that_goes_on_needs_an_input_that_stops(repo):
    body = "ys = [] ; for i in range(5):" + STEP + "ys.append(h) ;     if h.max() < 0: ;         break"
    with pytest.raises(AssertionError, match="no input stopped early"):
        watched_fix(repo, START + body + " ; y = torch.stack(ys, 1) ; return self.lin(y)", "early-stop")


def test_a_stop_on_the_counter_is_left_alone():
    assert reported(START + "for i in range(5):" + STEP + "if i == 3: ;         break ; return h", "early-stop") == []
