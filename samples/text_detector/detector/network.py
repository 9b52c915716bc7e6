import torch.nn.functional as F
from torch import nn

from .dcn import ModulatedDeformConv


class Stage(nn.Module):
    def __init__(self, source, target, stride):
        super().__init__()
        self.steer = nn.Conv2d(source, 27, 3, padding=1)
        self.conv = ModulatedDeformConv(source, target, stride)
        self.norm = nn.BatchNorm2d(target)

    def forward(self, x):
        steering = self.steer(x)
        return F.relu(self.norm(self.conv(x, steering[:, :18], steering[:, 18:].sigmoid())))


class TextDetector(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.stages = nn.Sequential(Stage(width, width, 1), Stage(width, 2 * width, 2))
        self.head = nn.Conv2d(2 * width, 1, 1)

    def forward(self, page):
        scores = self.head(self.stages(F.relu(self.stem(page))))
        return F.interpolate(scores, size=page.shape[2:], mode="bilinear").sigmoid()
