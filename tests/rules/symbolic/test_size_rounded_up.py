from exportable import engine
from support import load

PADS = ["-n % k", "(k - n % k) % k", "((n // k + 1) * k - n) % k", "(8 - x.size(1) % 8) % 8"]
COUNTS = ["(n + k - 1) // k", "(n + 7) // 8", "-(-n // k)"]
OTHERS = ["n % k", "k - n % k", "(n + k) // k", "(n - 1) // k + 1", "-n // k", "-k % n", "-k % 3", "(n + 7) // k"]


def test_each_way_to_round_up_is_respelled_and_nothing_else(repo):
    amounts = [*PADS, *COUNTS, *OTHERS]
    lines = "".join(f"    {amount},\n" for amount in amounts)
    repo.model(f"n, k = x.size(1), self.k\nself.amounts = [\n{lines}]\nreturn x + 1", init="self.k = 4")
    project, _ = repo._arguments("onnxruntime", {"select": ("size-rounded-up",)})
    exported = repo.observe()._replace(exporter="dynamo")
    assert engine.check(project, exported).findings == []

    found = engine.check(project, exported._replace(error="The following inconsistencies were found:")).findings
    path = repo.root / "model.py"
    before, after = project.source(path).text, engine.apply(project, found).project.source(path).text
    assert [amount for amount in amounts if f" {amount},\n" not in after] == [*PADS, *COUNTS]
    old, new = load(before), load(after)
    for length in range(1, 20):
        models = [module.Model() for module in (old, new)]
        for model in models:
            model(old.torch.ones(1, length))
        assert models[0].amounts == models[1].amounts
