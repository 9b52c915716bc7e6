import torch

from . import deform_conv_cuda


class ModulatedDeformConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, offset, mask, weight, bias, stride, padding, dilation, groups, deformable_groups):
        if not x.is_cuda:
            raise NotImplementedError("the extension has no CPU kernel")
        ctx.geometry = (stride, padding, dilation, groups, deformable_groups)
        ctx.save_for_backward(x, weight, bias, offset, mask)
        return deform_conv_cuda.modulated_deform_conv_forward(x, weight, bias, offset, mask, *ctx.geometry)

    @staticmethod
    def backward(ctx, grad):
        grads = deform_conv_cuda.modulated_deform_conv_backward(grad, *ctx.saved_tensors, *ctx.geometry)
        return (*grads, None, None, None, None, None)
