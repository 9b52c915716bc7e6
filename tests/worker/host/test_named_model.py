"""`--model` with a method, with inputs by keyword, and with constants."""

import pytest

from exportable.errors import ExportableError

NET = """\
import torch


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)

    def forward(self, x, scale=1, *, mask=None):
        return self.layer(x) * mask[..., None] * scale

    def predict(self, x, beam=None, mask=None):
        return self(x, mask=mask)[:, : int(x.shape[1] / 2), :beam]


class Pipeline:
    def __init__(self):
        self.tagger = Tagger()

    def run(self, x, **options):
        return self.tagger(x, **options)
"""
X, MASK = "x:float32[batch=2,length=6,3]", "mask:bool[batch=2,length=6]"


def test_a_method_is_exported_and_mended(repo):
    repo.write("net.py", NET)
    result = repo.fix(model="net:Tagger().predict", inputs=(MASK, "beam=2", X), exporter="torchscript")
    assert result.confirmed and result.after.exports[0].model == "Tagger.predict"
    assert not result.before.confirmed and "x.shape[1] // 2" in result.project.content(repo.root / "net.py").decode()


@pytest.mark.parametrize(("model", "exporter"), [("net:Tagger", "torchscript"), ("net:Pipeline().run", "dynamo")])
def test_an_input_that_names_a_keyword_is_passed_as_one(repo, model, exporter):
    assert repo.write("net.py", NET).verify(model=model, inputs=(X, MASK), exporter=exporter).confirmed


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("net:Tagger.predict", (X,), r"as in Tagger\(\).predict"),
        ("net:Tagger().predict", (X, "beams=2"), r"does not fit predict\(x, beam, mask\).*beams"),
        ("net:Tagger().predict", (X, "beam=wide"), "takes a Python literal"),
        ("net:Tagger().predict", (X, "x=2"), "two inputs have the same name"),
    ],
)
def test_a_mistake_is_named(repo, model, inputs, message):
    with pytest.raises(ExportableError, match=message):
        repo.write("net.py", NET).verify(model=model, inputs=inputs)
