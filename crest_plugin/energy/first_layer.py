"""Setting apart the work of a network's first layer and of coding its input."""

from collections import Counter
from collections.abc import Hashable

from torch import nn

from crest_plugin.energy.tally import Tally


class FirstLayer:
    """Told of each call of synapses and neurons in order, it keeps the first layer's share."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._layer: Hashable = None
        self._has_run = False
        self._coders: set[nn.Module] = set()
        self._undecided: dict[nn.Module, Counter[str]] = {}

    def start_batch(self) -> None:
        """The network is about to be called again."""
        self._has_run = False
        self._undecided.clear()

    def see_synapses(self, layer: Hashable, counts: Counter[str]) -> None:
        """``layer`` is equal for all calls of one layer, and ``counts`` is this call's work."""
        if self._layer is None:
            self._layer = layer
        if layer == self._layer:
            self._counts += sum(self._undecided.values(), counts)
        self._has_run = True
        self._undecided.clear()

    def see_neuron(self, neuron: nn.Module, counts: Counter[str]) -> None:
        """``counts`` are this call's updates and spikes."""
        if not self._has_run:
            self._coders.add(neuron)
            self._counts += counts
        elif neuron in self._coders:  # the next time step's coding, or one module used twice
            self._undecided[neuron] = counts

    def tally(self) -> Tally:
        """The first layer's operations, and the updates and spikes that code its input."""
        return Tally.of(self._counts)
