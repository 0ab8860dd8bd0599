"""BatchNorm over the batches of all processes, on CPUs too, which ``SyncBatchNorm`` refuses."""

from functools import cache

import torch
from lightning.pytorch.plugins import LayerSync
from torch import Tensor, distributed, nn

from crest_plugin.torch_internals import BatchNorm
from crest_plugin.training.processes import mean_over_processes


def batch_norms(model: nn.Module) -> list[BatchNorm]:
    """The model's BatchNorm layers, of any dimension."""
    return [module for module in model.modules() if isinstance(module, BatchNorm)]


class SharedBatchNorm(LayerSync):
    """Switches a model's BatchNorm layers for the length of a run."""

    def apply(self, model: nn.Module) -> nn.Module:
        for norm in batch_norms(model):
            norm.__class__ = _shared(type(norm))  # type: ignore[arg-type]
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        for norm in batch_norms(model):
            if isinstance(norm, _SharedStatistics):
                norm.__class__ = type(norm).__bases__[0]
        return model


@cache
def _shared(kind: type) -> type:
    """The class, with ours in place of torch's ``forward``, which a subclass's own may call."""
    return type(kind.__name__, (kind, _SharedStatistics), {})


class _SharedStatistics(BatchNorm):
    def forward(self, potentials: Tensor) -> Tensor:
        if not self.training:
            return super().forward(potentials)
        axes = [0, *range(2, potentials.ndim)]
        variance, mean = torch.var_mean(potentials.float(), axes, correction=0)
        mean = mean.double()  # the difference of squares below would cancel in float32
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean**2])
        counts, total, squares = mean_over_processes(moments * potentials[:, 0].numel())
        mean = total / counts
        variance, mean = (squares / counts - mean**2).float(), mean.float()
        self._track(mean, variance, counts * distributed.get_world_size())
        scale = (variance + self.eps).rsqrt() * (self.weight if self.affine else 1)
        shift = (self.bias if self.affine else 0) - mean * scale
        by_channel = (-1, *[1] * (potentials.ndim - 2))
        normalised = shift.view(by_channel).addcmul(potentials, scale.view(by_channel))
        return normalised.to(potentials.dtype)

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor, counts: Tensor) -> None:
        if self.running_mean is None or self.running_var is None:
            return
        assert self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        rate = 1 / float(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(variance * (counts / (counts - 1)).float(), rate)
