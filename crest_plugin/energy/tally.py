"""Running totals of one layer."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from crest_plugin.energy.costs import ACCUMULATE_MJ, MAC_MJ

_COUNTS = "accumulates macs other_additions other_multiplications fsn_updates lif_updates spikes"


@dataclass
class Tally:
    """Sums over all samples so far."""

    accumulates: int = 0
    macs: int = 0
    other_additions: int = 0
    other_multiplications: int = 0
    fsn_updates: int = 0
    lif_updates: int = 0
    paper_energy_mj: float = 0.0

    outputs: int = 0
    spike_slots: int = 0
    spikes: int = 0
    saturated: int | None = None
    agreeing: int | None = None
    ever_fired: dict[torch.Size, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, counts: Counter[str]) -> "Tally":
        """A tally of these ``counts`` alone."""
        fields: dict[str, Any] = dict(counts)
        return cls(**fields)

    def counts(self) -> Counter[str]:
        """Operations and spikes by the field's name, in a form that adds and subtracts."""
        return Counter({name: getattr(self, name) for name in _COUNTS.split()})

    def synapses_mj(self) -> float:
        """The energy of synapses and other dense work."""
        additions = self.accumulates + self.other_additions
        return additions * ACCUMULATE_MJ + (self.macs + self.other_multiplications) * MAC_MJ

    def neurons_mj(self) -> float:
        """The energy of neuron updates."""
        return self.fsn_updates * ACCUMULATE_MJ + self.lif_updates * MAC_MJ

    def note_activity(self, counts: Tensor, steps: int, sample_dims: int) -> None:
        """Add spike ``counts``, whose first ``sample_dims`` dimensions are samples and time."""
        self.outputs += counts.numel()
        self.spike_slots += counts.numel() * steps
        self.spikes += int(counts.sum(dtype=torch.int32 if counts.numel() < 2**24 else torch.int64))
        fired = counts.amax(tuple(range(min(sample_dims, counts.ndim)))) > 0
        self.ever_fired[fired.shape] = fired | self.ever_fired.get(fired.shape, False)

    def dead_share(self) -> float | None:
        """The share of neurons that never fired, or None if the layer has no neurons."""
        neurons = sum(fired.numel() for fired in self.ever_fired.values())
        alive = sum(int(fired.count_nonzero()) for fired in self.ever_fired.values())
        return 1 - alive / neurons if neurons else None
