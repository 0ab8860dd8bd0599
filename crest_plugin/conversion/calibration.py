"""Choosing a neuron's α from the potentials that it meets (the paper's Eq. 8)."""

import torch
from torch import Tensor

from crest_plugin.nn import few_spikes
from crest_plugin.nn.fsn import FSN

# Four to an octave, with short mantissas so that every level is exact in float32.
_CANDIDATES = torch.tensor([m * 2.0**e for e in range(-20, 21) for m in (1, 1.25, 1.5, 1.75)])
_POTENTIALS_PER_CALL = 16_384


class Calibrator:
    """Keeps a neuron's α at the candidate with the least squared error on all potentials so far."""

    def __init__(self, neuron: FSN, ceiling: float) -> None:
        self.neuron = neuron
        self.ceiling = ceiling
        self.candidates = _CANDIDATES[_CANDIDATES.le(ceiling)].double()
        self.errors = torch.zeros_like(self.candidates)
        self.generator = torch.Generator().manual_seed(0)

    def observe(self, u: Tensor) -> None:
        """Take in one call's potentials."""
        positive = u.detach()[(u > 0) & u.isfinite()]
        if not len(positive):
            return
        weight = len(positive)
        if len(positive) > _POTENTIALS_PER_CALL:
            size = (_POTENTIALS_PER_CALL,)
            positive = positive[torch.randint(len(positive), size, generator=self.generator)]
        wanted = positive.cpu().double().clamp(max=self.ceiling)
        alphas, steps = self.candidates[:, None], self.neuron.steps
        values = few_spikes.levels(wanted, steps, alphas) * few_spikes.quantum_of(steps, alphas)
        self.errors += (wanted - values).square().mean(1) * weight
        self.neuron.alpha = float(self.candidates[self.errors.argmin()])
