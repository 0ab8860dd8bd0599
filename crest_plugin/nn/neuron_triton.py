"""Triton kernels of the few-spikes neuron: ``neuron_kernels.py``'s jobs, in GPU memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from crest_plugin.kernels.jobs import Grid, Job

DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_BLOCK = 2048


@triton.jit
def _run_block(
    source: tl.tensor,
    target: tl.tensor,
    byte_map: tl.tensor,
    gain: tl.tensor,
    sums: tl.tensor,
    size: tl.tensor,
    quantum: tl.tensor,
    top_value: tl.tensor,
    top_level: tl.tensor,
    JOB: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    if JOB == "gate":
        passed = tl.where(tl.load(byte_map + index, inside), tl.load(source + index, inside), 0)
        tl.store(target + index, passed, inside)
    elif JOB == "unpack":
        fired = (tl.load(byte_map + index, inside) & tl.cast(top_level, tl.uint8)) != 0
        tl.store(target + index, fired.to(tl.float32), inside)
    else:
        if gain is not None:
            factor = tl.load(gain)
            quantum, top_value = quantum * factor, top_value * factor
        u = tl.load(source + index, inside, 0).to(tl.float32)
        level = tl.floor(tl.div_rn(u, quantum))  # Triton's own `/` is approximate
        level = tl.where(level < 0, 0, tl.where(level > top_level, top_level, level))
        passes = (u >= 0) & (u <= top_value)
        if JOB == "quantise":
            tl.store(target + index, level * quantum, inside)
            tl.store(byte_map + index, passes, inside)
        elif JOB == "pack":
            tl.store(byte_map + index, tl.where(level > 0, level, 0), inside)
        else:
            slope = level * quantum - tl.where(passes, u, 0)
            gradient = tl.load(target + index, inside, 0).to(tl.float32)
            tl.store(sums + tl.program_id(0), tl.sum(gradient * slope))


def run(
    job: Job,
    source: Tensor,
    target: Tensor,
    byte_map: Tensor,
    grid: Grid,
    gain: Tensor | None = None,
) -> Tensor | None:
    """Run one job over dense GPU tensors of equal shape and strides, without waiting for it."""
    size = source.numel()
    blocks = (size + _BLOCK - 1) // _BLOCK
    sums = source.new_empty(blocks, dtype=torch.float32) if job == "alpha_gradient" else None
    with torch.cuda.device_of(source):
        _run_block[(blocks,)](source, target, byte_map, gain, sums, size, *grid, job, _BLOCK)
    return None if sums is None else sums.sum()
