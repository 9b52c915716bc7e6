import torch
import torch.nn.functional as F
from torch import nn


def cost_volume(left, right, disparities):
    batch, _, height, width = left.shape
    volume = left.new_zeros(batch, disparities, height, width)
    for shift in range(disparities):
        if shift > 0:
            volume[:, shift, :, shift:] = (left[..., shift:] * right[..., :-shift]).mean(1)
        else:
            volume[:, shift] = (left * right).mean(1)
    return volume


class Features(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.down = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.up = nn.ConvTranspose2d(width, width, 4, stride=2, padding=1)

    def forward(self, image):
        fine = F.relu(self.stem(image))
        coarse = self.up(F.relu(self.down(fine)))
        if coarse.shape != fine.shape:
            coarse = F.interpolate(coarse, size=fine.shape[2:], mode="nearest")
        return torch.cat([fine, coarse], 1)


class StereoMatcher(nn.Module):
    def __init__(self, width=8, disparities=4):
        super().__init__()
        self.disparities = disparities
        self.features = Features(width)
        self.register_buffer("levels", torch.arange(float(disparities)).view(-1, 1, 1))

    def forward(self, left, right):
        assert torch.isfinite(left).all(), "the left image holds NaN or infinity"
        assert left.shape == right.shape
        volume = cost_volume(self.features(left), self.features(right), self.disparities)
        return (F.softmax(20 * volume, 1) * self.levels).sum(1)
