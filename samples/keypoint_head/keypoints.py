import torch
from torch import nn


@torch.jit.script_if_tracing
def strongest_positions(heatmaps: torch.Tensor) -> torch.Tensor:
    """For each region and keypoint: the index of the strongest pixel, and its score."""
    regions, keypoints = heatmaps.shape[0], heatmaps.shape[1]
    found = heatmaps.new_zeros(regions, keypoints, 2)
    for region in range(regions):
        maps = heatmaps[[region]].squeeze(0)
        scores = maps.reshape(keypoints, -1)
        best = scores.argmax(1)
        found[region, :, 0] = best.to(scores.dtype)
        found[region, :, 1] = maps[torch.arange(keypoints), best // maps.shape[2], best % maps.shape[2]]
    return found


class KeypointHead(nn.Module):
    def __init__(self, width=8, keypoints=5):
        super().__init__()
        self.predict = nn.ConvTranspose2d(width, keypoints, 4, stride=2, padding=1)

    def forward(self, regions):
        return strongest_positions(self.predict(regions))
