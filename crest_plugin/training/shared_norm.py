"""BatchNorm over the batches of all processes on CPUs, which torch's ``SyncBatchNorm`` refuses."""

from typing import Any

import torch
from lightning.pytorch.plugins import LayerSync
from torch import Tensor, distributed, nn


class SharedBatchNorm(LayerSync):
    """Switches a model's ``BatchNorm2d`` layers for the length of a run."""

    def apply(self, model: nn.Module) -> nn.Module:
        return _switched(model, nn.BatchNorm2d, _SharedBatchNorm2d)

    def revert(self, model: nn.Module) -> nn.Module:
        return _switched(model, _SharedBatchNorm2d, nn.BatchNorm2d)


def _switched(model: nn.Module, old: type, new: type) -> nn.Module:
    for module in model.modules():
        if type(module) is old:
            module.__class__ = new
    return model


class _SharedBatchNorm2d(nn.BatchNorm2d):
    """Every process must hold the same number of samples."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    momentum: float

    def forward(self, potentials: Tensor) -> Tensor:
        if not self.training:
            return super().forward(potentials)
        variance, mean = torch.var_mean(potentials.float(), (0, 2, 3), correction=0)
        mean = mean.double()  # the difference of squares below would cancel in float32
        mean, square = _MeanOverProcesses.apply(torch.stack([mean, variance + mean**2]))
        variance, mean = (square - mean**2).float(), mean.float()
        count = potentials[:, 0].numel() * distributed.get_world_size()
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
            self.num_batches_tracked += 1
        scale = self.weight * (variance + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return shift[:, None, None].addcmul(potentials, scale[:, None, None]).to(potentials.dtype)


class _MeanOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.contiguous().clone()
        distributed.all_reduce(total)
        return total / distributed.get_world_size()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _MeanOverProcesses.apply(gradient)
