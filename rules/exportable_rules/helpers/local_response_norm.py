"""Local response normalisation with no Pad and no If in its graph."""

import torch

from .guard import _exporting


def _local_response_norm(
    input: torch.Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> torch.Tensor:
    """F.local_response_norm, as one padded pooling over the channels during export."""
    if not _exporting():
        return torch.nn.functional.local_response_norm(input, size, alpha, beta, k)
    squares = (input * input).reshape(input.shape[0], 1, input.shape[1], -1)
    mean = torch.nn.functional.avg_pool2d(squares, (size, 1), stride=1, padding=(size // 2, 0))
    if size % 2 == 0:  # an even window reaches one channel further back than forward
        mean = mean[:, :, :-1]
    return input / (mean.reshape_as(input) * alpha + k).pow(beta)


class _LocalResponseNorm(torch.nn.LocalResponseNorm):
    """nn.LocalResponseNorm with no Pad and no If in its graph."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return _local_response_norm(input, self.size, self.alpha, self.beta, self.k)
