"""SpikingJelly's DVSGestureNet, loss and learning rate on N-MNIST, with FSNode for LIFNode.

python examples/spikingjelly_gesture_net.py path/to/n-mnist --merge-steps 5
"""

from functools import partial

import sequences
from spikingjelly.activation_based import functional, layer, surrogate
from spikingjelly.activation_based.model.parametric_lif_net import DVSGestureNet
from torch import nn

from crest_plugin.spikingjelly import FSNode

TIME_STEPS, BATCH_SIZE, LEARNING_RATE = 15, 16, 1e-3


class Net(DVSGestureNet):
    """Frames ``[T, N, 2, 34, 34]`` to votes ``[T, N, 11]``, with 16 channels in place of 128."""

    def __init__(self, neuron, channels=16, **options):
        super().__init__(
            channels, neuron, surrogate_function=surrogate.ATan(), detach_reset=True, **options
        )
        # The original halves 128 pixels five times. Three times bring 34 to the same 4.
        pools = [i for i, module in enumerate(self.conv_fc) if isinstance(module, layer.MaxPool2d)]
        for index in pools[3:]:
            self.conv_fc[index] = nn.Identity()
        functional.set_step_mode(self, "m")

    def forward(self, frames):
        functional.reset_net(self)
        return super().forward(frames)


def loss_of(votes, labels):
    return nn.functional.mse_loss(votes.mean(0), nn.functional.one_hot(labels, 11).float())


if __name__ == "__main__":
    sequences.main(partial(Net, FSNode), loss_of, TIME_STEPS, BATCH_SIZE, LEARNING_RATE)
