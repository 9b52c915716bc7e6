import torch
from torch import nn

from .function import ModulatedDeformConvFunction


class ModulatedDeformConv(nn.Module):
    def __init__(self, source, target, stride):
        super().__init__()
        self.stride = stride
        self.weight = nn.Parameter(nn.init.kaiming_normal_(torch.empty(target, source, 3, 3)))

    def forward(self, x, offset, mask):
        return ModulatedDeformConvFunction.apply(x, offset, mask, self.weight, None, self.stride, 1, 1, 1, 1)
