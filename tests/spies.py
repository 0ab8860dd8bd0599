"""Watching what really reaches ATen, beneath the product's own bookkeeping."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class SynapseSpy(TorchDispatchMode):
    """Notes, for each weight of ``model``, whether each input that it met held only 0 and 1."""

    def __init__(self, model):
        super().__init__()
        self.names = {
            module.weight.data_ptr(): name
            for name, module in model.named_modules()
            if isinstance(module, torch.nn.Linear | torch.nn.modules.conv._ConvNd)
        }
        self.binary = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kind = func.overloadpacket.__name__
        if kind in ("convolution", "mm", "bmm", "addmm"):
            given, weight = args[1:3] if kind == "addmm" else args[:2]
            if name := self.names.get(weight.data_ptr()):
                self.binary.setdefault(name, []).append(bool(((given == 0) | (given == 1)).all()))
        return func(*args, **(kwargs or {}))

    def on_spikes(self):
        return {name for name, calls in self.binary.items() if all(calls)}

    def dense(self):
        return set(self.binary) - self.on_spikes()
