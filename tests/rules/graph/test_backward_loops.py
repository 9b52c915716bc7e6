import pytest

from support.loops import reported, watched_fix

START = "h = x[:, 0] * 0 ; ys = [] ; "
STEP = " ;     h = 0.5 * h + x[:, i] ; "


@pytest.mark.parametrize(
    "body",
    [
        f"for i in reversed(range(t)):{STEP}    ys.append(h) ; return torch.stack(ys[::-1], 1), torch.cat(ys)",
        f"for i in reversed(range(t)):{STEP}    ys.append(h) ; ys.reverse() ; return torch.stack(ys)",
        f"y = torch.zeros_like(x) ; for i in range(t - 1, -1, -1):{STEP}    y[:, i] = h * i ; return y",
        "for row in x.unbind(1): ;     ys.insert(0, row * 2) ; return torch.cat(ys, 1)",
    ],
)
def test_rows_and_results_keep_their_order(repo, body):
    watched_fix(repo, START + body, "tensor-loop")


def test_a_loop_in_steps_of_two_gets_advice():
    (finding,) = reported(START + f"for i in range(t - 1, -1, -2):{STEP}return h", "tensor-loop")
    assert finding.fix is None
