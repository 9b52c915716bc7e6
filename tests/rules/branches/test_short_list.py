import pytest
import torch

from support import findings, model
from support.branches import assert_cured

AXES = [{0: "count"}]
INPUTS = [(torch.randn(n, 3, generator=torch.Generator().manual_seed(n)),) for n in (20, 3, 6, 9)]
FORMS = {
    "an early return": "s = x[:, 0]\nif 6 >= len(s):\n    return x, s\ns, i = s.topk(6)\nreturn x[i], s",
    "sorted at the limit": "if x.size(0) < 6:\n    return x\nreturn x[torch.topk(x[:, 0], k=6, largest=False).indices]",
    "argsort": "if x.shape[0] > 6:\n    x = x[x[:, 1].argsort(descending=True)[:6]]\nreturn x",
    "sort along an axis": "n = x.size(0)\nreturn torch.sort(x, dim=0)[0][:6] if n > 6 else x",
    "a named result": "if x.size(0) > 6:\n    top = x[:, 0].topk(6)\n    x = x.index_select(0, top.indices)\nreturn x",
    "a short list that is sorted too": "n = x.size(0)\nreturn x[:, 0].topk(6)[0] if n > 6 else x[:, 0].topk(n)[0]",
    "after a filter": "x = x[x[:, 2] > -0.5]\nif x.size(0) > 6:\n    x = x[x[:, 0].topk(6)[1]]\nreturn x",
}


@pytest.mark.parametrize("name", FORMS)
def test_lists_of_every_length(name):
    assert [finding.rule for finding in findings(model(FORMS[name]), "branches")] == ["short-list"]
    assert_cured(model(FORMS[name]), INPUTS, axes=AXES, unsafe_fixes=True)


def test_a_filtered_list_on_dynamo():
    assert_cured(model(FORMS["after a filter"]), INPUTS, "dynamo", AXES, unsafe_fixes=True)


@pytest.mark.parametrize(
    "forward",
    [
        "if x.size(0) > 6:\n    x = x[x[:, 0].topk(6)[1]].softmax(0)",
        "if x.size(0) > 6:\n    x = x[x[:, 0].topk(6)[1]]\nelse:\n    x = F.pad(x, (0, 0, 0, 6 - x.size(0)))",
        "if x.size(0) < 6:\n    x = x.sort(0)[0]",
        "if self.k > 6:\n    x = x.topk(6, 0)[0]",
    ],
)
def test_other_branches_are_left(forward):
    assert findings(model(f"{forward}\nreturn x", "self.k = 7"), "short-list") == []
