from torch import nn


def stage(source, target, kernel):
    return nn.Sequential(
        nn.Conv2d(source, target, kernel, stride=2),
        nn.ReLU(),
        nn.LocalResponseNorm(2, alpha=0.5),
        nn.MaxPool2d(2),
    )


class PatchTracker(nn.Module):
    """Scores 51 x 51 patches as background or target."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(stage(3, 12, 5), stage(12, 24, 3))
        self.classify = nn.Linear(24 * 2 * 2, 2)

    def forward(self, patches):
        return self.classify(self.features(patches).flatten(1))
