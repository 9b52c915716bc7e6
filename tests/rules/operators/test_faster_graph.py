"""Of two right fixes, the one with the faster graph is taken."""

import pytest
import torch

import support
from exportable import engine
from exportable.facts.observed import FileRun, Observations


@pytest.mark.parametrize(("n_fft", "by_matrices"), [(16, False), (80, True), (4096, False)])
def test_an_inverse_stft_on_dynamo_is_a_matrix_product_where_that_is_faster(n_fft, by_matrices):
    forward = f"z = torch.complex(x, x.flip(2))\nreturn torch.istft(z, {n_fft}, window=self.window)"
    source = support.model(forward, f"self.register_buffer('window', torch.hann_window({n_fft}))")
    project, lines = support.project(source, select=("fft",)), frozenset(range(40))
    [path] = project.files
    run = Observations("dynamo", 18, {path: FileRun(functions=lines, lines=lines, blamed=lines)}, "it failed")
    after = engine.apply(project, engine.check(project, run).findings).project.content(path).decode()
    assert ("_dft(" in after, "fft.irfft(" in after) == (by_matrices, not by_matrices)
    if by_matrices:
        inputs = [(torch.randn(2, 41, frames),) for frames in (6, 9)]
        fault = support.export_fault(
            support.build(after), inputs, [{2: "t"}], "dynamo", reference=support.build(source)
        )
        assert fault is None
