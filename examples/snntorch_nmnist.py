"""An snnTorch network on N-MNIST, with FewSpike where Leaky stood.

python examples/snntorch_nmnist.py path/to/n-mnist
"""

import nmnist
import torch
from snntorch import functional, utils
from torch import nn

from crest_plugin.snntorch import FewSpike


class Net(nn.Module):
    """The architecture of snnTorch's event tutorial, shown one frame for ``time_steps`` steps."""

    def __init__(self, neuron, time_steps, **options):
        super().__init__()
        self.time_steps = time_steps
        self.layers = nn.Sequential(
            nn.Conv2d(3, 12, 5),
            nn.MaxPool2d(2),
            neuron(beta=0.5, init_hidden=True, **options),
            nn.Conv2d(12, 32, 5),
            nn.MaxPool2d(2),
            neuron(beta=0.5, init_hidden=True, **options),
            nn.Flatten(),
            nn.Linear(32 * 5 * 5, 10),
            neuron(beta=0.5, init_hidden=True, output=True, **options),
        )

    def forward(self, frames):
        utils.reset(self.layers)
        return torch.stack([self.layers(frames)[0] for _ in range(self.time_steps)])


loss_of = functional.ce_rate_loss()

if __name__ == "__main__":
    # A still frame needs no memory, and one step is enough, as an FSN has its K steps inside.
    nmnist.main(lambda: Net(FewSpike, time_steps=1, decay=0), loss_of)
