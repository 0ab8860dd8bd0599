"""The energy of operations: 32-bit floating point at 45 nm, as in the paper."""

ACCUMULATE_MJ = 0.9e-9
MAC_MJ = 4.6e-9


def paper_ann_mj(operations: float, sparsity: float = 1.0) -> float:
    """Eq. 24: a multiply-accumulate for each synaptic operation that sparsity leaves."""
    return operations * sparsity * MAC_MJ


def paper_lif_mj(operations: float, firing_rate: float, steps: int) -> float:
    """Eq. 25: an accumulate for each synapse that is spiked, a multiply-accumulate for the rest."""
    silent = max(0.0, 1 - firing_rate)
    return paper_fsn_mj(operations, firing_rate, steps) + steps * operations * silent * MAC_MJ


def paper_fsn_mj(operations: float, firing_rate: float, steps: int) -> float:
    """Eq. 26: an accumulate for each synapse that is spiked."""
    return steps * operations * firing_rate * ACCUMULATE_MJ
