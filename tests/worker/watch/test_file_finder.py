"""A file that only some sizes lead into is watched too, although most runs are not traced."""

import pytest

ELSEWHERE = """
import torch


def twice(x):
    return x + x


class Doubler(torch.nn.Module):
    def forward(self, x):
        return x + x


class Holder:
    def __rmul__(self, x):
        return x + x
"""


@pytest.mark.parametrize(
    "forward",
    [
        "return elsewhere.twice(x) if x.shape[1] % 2 else x * 2",
        "return [torch.neg, elsewhere.twice][x.shape[1] % 2](x)",
        "return self.layers[: 1 + x.shape[1] % 2](x)",
        "return x * [2, self.holder][x.shape[1] % 2]",
    ],
)
def test_a_file_that_the_example_does_not_reach(repo, forward):
    init = "self.layers = nn.Sequential(nn.ReLU(), elsewhere.Doubler())\nself.holder = elsewhere.Holder()"
    repo.write("elsewhere.py", ELSEWHERE).model(forward, init=init, above="import elsewhere")
    assert repo.observe().files[repo.root / "elsewhere.py"].functions
