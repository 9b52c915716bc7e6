import pytest

from exportable import engine

TESTS = {"a name": "h * w == 16 and w == 4", "a size": "h * w == 16 and x.shape[3] == 4"}


@pytest.mark.parametrize("name", TESTS)
def test_a_size_that_only_the_example_reads_still_counts_as_dynamic(repo, name):
    forward = f"""
        h, w = x.shape[2:]
        if {TESTS[name]}:
            return self.table
        table = F.interpolate(self.table, (h, w), mode="bilinear")
        return table * 2
    """
    repo.model(forward, init="self.table = nn.Parameter(torch.randn(1, 2, 4, 4))")
    repo.script("(torch.randn(1, 2, 4, 4),)", {"x": {2: "height", 3: "width"}})
    project, _ = repo._arguments("onnxruntime", {"select": ("size-branch",)})
    observations = repo.observe()
    path = repo.root / "model.py"
    line = project.source(path).text.splitlines().index(f"        if {TESTS[name]}:") + 1
    run = observations.files[path]
    behind = len("        if h * w == 16 and ")
    hidden = {
        span: seen._replace(varies=False, dynamic_axes=frozenset())
        for span, seen in run.expressions.items()
        if span[0] == line and span[1] >= behind
    }
    files = {**observations.files, path: run._replace(expressions={**run.expressions, **hidden})}
    (finding,) = engine.check(project, observations._replace(files=files)).findings
    after = engine.apply(project, [choice for choice in finding.choices() if "both arms" in choice.fix.title][:1])
    assert f"(h * w == 16) & ({TESTS[name].partition(' and ')[2]})" in after.project.source(path).text
