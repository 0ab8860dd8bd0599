"""A SpikingJelly network on N-MNIST, with FSNode where LIFNode stood.

python examples/spikingjelly_nmnist.py path/to/n-mnist
"""

import nmnist
from spikingjelly.activation_based import functional, layer
from torch import nn

from crest_plugin.spikingjelly import FSNode


class Net(nn.Module):
    """Two convolutions that are shown one frame for ``time_steps`` steps."""

    def __init__(self, spiking_neuron, time_steps, **options):
        super().__init__()
        self.time_steps = time_steps
        self.layers = nn.Sequential(
            layer.Conv2d(3, 16, 3, padding=1, bias=False),
            layer.BatchNorm2d(16),
            spiking_neuron(**options),
            layer.MaxPool2d(2),
            layer.Conv2d(16, 32, 3, padding=1, bias=False),
            layer.BatchNorm2d(32),
            spiking_neuron(**options),
            layer.MaxPool2d(2),
            layer.Flatten(),
            layer.Linear(32 * 8 * 8, 10),
        )
        functional.set_step_mode(self, "m")

    def forward(self, frames):
        functional.reset_net(self)
        return self.layers(frames.repeat(self.time_steps, 1, 1, 1, 1))


def loss_of(outputs, labels):
    return nn.functional.cross_entropy(outputs.mean(0), labels)


if __name__ == "__main__":
    # A still frame needs no memory, and one step is enough, as an FSN has its K steps inside.
    nmnist.main(lambda: Net(FSNode, time_steps=1, decay=0), loss_of)
