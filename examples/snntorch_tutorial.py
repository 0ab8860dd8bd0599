"""The network, loss and learning rate of snnTorch's tutorial 7, with FewSpike where Leaky stood.

python examples/snntorch_tutorial.py path/to/n-mnist --merge-steps 5
"""

from functools import partial

import sequences
import torch
from snntorch import functional, surrogate, utils
from torch import nn

from crest_plugin.snntorch import FewSpike

TIME_STEPS, BATCH_SIZE, LEARNING_RATE = 30, 32, 0.02


class Net(nn.Module):
    """Frames ``[T, N, 2, 34, 34]`` to output spikes ``[T, N, 10]``."""

    def __init__(self, neuron, **options):
        super().__init__()
        options = {"beta": 0.5, "spike_grad": surrogate.atan(), "init_hidden": True} | options
        self.layers = nn.Sequential(
            nn.Conv2d(2, 12, 5),
            nn.MaxPool2d(2),
            neuron(**options),
            nn.Conv2d(12, 32, 5),
            nn.MaxPool2d(2),
            neuron(**options),
            nn.Flatten(),
            nn.Linear(32 * 5 * 5, 10),
            neuron(**options, output=True),
        )

    def forward(self, frames):
        utils.reset(self.layers)
        return torch.stack([self.layers(frame)[0] for frame in frames])


loss_of = functional.mse_count_loss(correct_rate=0.8, incorrect_rate=0.2)

if __name__ == "__main__":
    sequences.main(partial(Net, FewSpike), loss_of, TIME_STEPS, BATCH_SIZE, LEARNING_RATE)
