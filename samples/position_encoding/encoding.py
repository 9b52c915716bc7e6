import math

import torch
from torch import nn


class PositionEncoding(nn.Module):
    """Waves over each pixel's position within the part of the image that is not padding."""

    def __init__(self, waves=4):
        super().__init__()
        self.register_buffer("rates", math.pi * torch.arange(1.0, waves + 1))

    def forward(self, padding):
        real = (~padding).float()
        rows, cols = real.cumsum(1), real.cumsum(2)
        rows = rows / (rows[:, -1:, :] + 1)
        cols = cols / (cols[:, :, -1:] + 1)
        phases = (torch.stack([rows, cols], -1).unsqueeze(-1) * self.rates).flatten(3)
        encoded = torch.cat([phases.sin(), phases.cos()], -1)
        assert encoded.isinf().any() == False  # noqa: E712
        return encoded.permute(0, 3, 1, 2)
