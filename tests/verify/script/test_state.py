"""State goes in and out of the graph, which is then checked over sequences of calls against the original."""

import numpy as np
import torch

from exportable.verify.script import modules
from support.scripts import changed_lines, run_alone

HIDDEN = {
    "init": "self.rnn = nn.LSTM(4, 4, batch_first=True)\nself.hidden = None\nself.last = None",
    "forward": "y, self.hidden = self.rnn(x, self.hidden)\nself.last = y\nreturn y",
}
SLOTS = {
    "init": "self.table = nn.Embedding(40, 6)\nself.register_buffer('memory', torch.zeros(32, 6))",
    "arguments": "tokens, places",
    "forward": """
        vectors = self.table(tokens)
        self.memory[places] = vectors
        future = torch.arange(32) > places[:, None]
        return ((vectors @ self.memory.T).masked_fill(future, -1e9) / 10).softmax(-1) @ self.memory
    """,
}
GROWING = {
    "above": """
        class Cache:
            def __init__(self):
                self.keys = None
    """,
    "init": "self.caches = [Cache()]",
    "forward": """
        cache = self.caches[0]
        cache.keys = x if cache.keys is None else torch.cat([cache.keys, x], 1)
        return (x @ cache.keys.transpose(1, 2)).softmax(-1) @ cache.keys
    """,
}


def sequential(repo, parts):
    return repo.script("(torch.randn(2, 5, 4),)").model(**parts)


def test_a_hidden_state_is_fed_back(repo, monkeypatch):
    fixed = sequential(repo, HIDDEN).fix(fix_script=True)
    assert fixed.confirmed, fixed.after.faults
    assert fixed.after.script_changes == ("the state (hidden_0, hidden_1) as inputs and outputs",)
    assert changed_lines(repo, fixed)[0] == "from export_state import export_with_state"
    variables, session = run_alone(repo, fixed, monkeypatch)
    assert variables["model"].hidden is None
    state = {name: np.zeros((1, 3, 4), np.float32) for name in ("hidden_0", "hidden_1")}
    for x in torch.randn(3, 7, 4).split([4, 1, 1, 1], 1):
        y, *following = session.run(None, {"x": x.numpy(), **state})
        state = dict(zip(state, following, strict=True))
        np.testing.assert_allclose(y, variables["model"](x).detach(), atol=1e-5)
    assert repo.fix(fix_script=True).project.changes == {}


def test_a_cache_in_a_buffer_on_dynamo(repo):
    shapes = "dynamic_shapes={name: {0: torch.export.Dim('steps')} for name in ('tokens', 'places')}"
    repo.script("(torch.randint(0, 40, (5,)), torch.arange(5))", {}, ("tokens", "places"), shapes)
    fixed = repo.model(**SLOTS).fix(fix_script=True)
    assert fixed.confirmed, fixed.after.faults
    assert any("sequences of" in note and "6 calls" in note for note in fixed.after.exports[0].notes)


def test_a_cache_that_grows_starts_empty(repo):
    fixed = sequential(repo, GROWING).fix(fix_script=True)
    assert fixed.confirmed, fixed.after.faults
    assert b'"caches_0_keys": {0: "batch", 1: "kept"}' in fixed.project.changes[repo.root / "export_state.py"]


def test_a_wrapper_that_hands_back_stale_state_is_not_confirmed(repo, monkeypatch):
    """Its graph matches the wrapper on every probe. Only the original, over a sequence, shows the fault."""
    write = modules.state_module
    stale = b"return self.step(inputs, tree_map(torch.clone, state))[0], tree_map(torch.neg, state)"
    right = b"return self.step(inputs, tree_map(torch.clone, state))"
    monkeypatch.setattr(modules, "state_module", lambda **details: write(**details).replace(right, stale))
    fixed = sequential(repo, GROWING).fix(fix_script=True)
    assert not fixed.confirmed and fixed.project.changes == {}
    assert any("in call 2 of a sequence" in note for note in fixed.after.notes), fixed.after.notes


def test_a_first_state_that_is_not_zero_is_not_taken_for_zero(repo):
    forward = "self.h = (x.new_ones(4) if self.h is None else self.h) * 0.5 + x.mean((0, 1))\nreturn x + self.h"
    fixed = sequential(repo, {"init": "self.h = None", "forward": forward}).fix(fix_script=True)
    assert not fixed.confirmed and fixed.project.changes == {}


def test_a_table_that_a_long_call_leaves_behind_is_state(repo):
    forward = """
        length = x.new_ones(x.shape[1]).sum()
        self.longest = torch.where(length < 20, torch.tensor(20.0), torch.maximum(self.longest, length))
        return x / self.longest
    """
    repo.script(axes={"x": {1: "length"}}).model(forward, init="self.longest = torch.tensor(20.0)")
    fixed = repo.fix(fix_script=True)
    assert [fault.kind for fault in fixed.before.faults] == ["carried-state"]
    assert fixed.confirmed, fixed.after
