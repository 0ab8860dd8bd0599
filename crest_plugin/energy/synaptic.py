"""Counting the work of convolutions, linear layers and matrix products."""

import torch
from torch import Tensor

from crest_plugin.energy import costs
from crest_plugin.energy.tally import Tally
from crest_plugin.nn.spike_trains import Train
from crest_plugin.nn.synapse import CONVOLUTIONS, Synapses

_GROUPS = 6  # the position of that argument, in plain and transposed convolutions alike


def count_synapses(synapses: Synapses, result: Tensor, tally: Tally, in_lif_network: bool) -> None:
    """Add accumulates if the call was fed spikes, and multiply-accumulates if it was not."""
    value, trains = synapses.value, synapses.trains
    operations = _dense_operations(synapses, result)
    if not operations:
        return
    if not trains and _is_binary(value):  # spikes from outside, such as a rate-coded input
        trains = (Train(value.to(torch.uint8), 1, 1.0, from_lif=in_lif_network),)
    if not trains:
        tally.macs += operations
        tally.paper_energy_mj += costs.paper_ann_mj(operations)
        return

    is_convolution = synapses.function.__name__ in CONVOLUTIONS
    positions = synapses.weight.ndim - 2 if is_convolution else 0
    spike_map = sum(_spikes_by_position(train, positions) for train in trains)
    assert isinstance(spike_map, Tensor)
    spikes = int(spike_map.sum())
    if is_convolution:
        tally.accumulates += _convolution_accumulates(synapses, spike_map)
    else:
        tally.accumulates += spikes * (operations // value.numel())
    # Every step's spikes are in `spikes`, so the equations' K·fr is spikes per input.
    equation = costs.paper_lif_mj if any(t.from_lif for t in trains) else costs.paper_fsn_mj
    tally.paper_energy_mj += equation(operations, spikes / value.numel(), 1)


def _dense_operations(synapses: Synapses, result: Tensor) -> int:
    name = synapses.function.__name__
    if name not in CONVOLUTIONS:
        return result.numel() * synapses.args[0].shape[-1]
    swept = synapses.value if "transpose" in name else result
    return swept.numel() * synapses.weight[0].numel()


def _is_binary(value: Tensor) -> bool:
    low, high = value.aminmax()
    return bool(low >= 0 and high <= 1 and ((value == 0) | (value == 1)).all())


def _spikes_by_position(train: Train, positions: int) -> Tensor:
    """Spikes summed over all but the last ``positions`` dimensions, in float64."""
    counts = train.spike_counts
    # Narrow sums are quick, and one sample's worth of spikes cannot overflow them.
    counts = counts.sum(counts.ndim - positions - 1, dtype=torch.int32).cpu()
    return counts.reshape(-1, *counts.shape[counts.ndim - positions :]).sum(0).double()


def _convolution_accumulates(synapses: Synapses, spike_map: Tensor) -> int:
    """Each spike's true fan-out: the same convolution with weights of 1 counts its taps."""
    args, weight = list(synapses.args), synapses.weight
    options = {**synapses.kwargs}
    options.pop("bias", None)
    groups = options.pop("groups", 1)
    if len(args) > _GROUPS:
        groups, args[_GROUPS] = args[_GROUPS], 1
    ones = spike_map.new_ones(1, 1, *weight.shape[2:])
    taps = synapses.function(spike_map[None, None], ones, None, *args[3:], **options)
    transposed = "transpose" in synapses.function.__name__
    return int(taps.sum()) * (weight.shape[1] if transposed else weight.shape[0] // groups)
