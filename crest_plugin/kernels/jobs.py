"""What the neuron's CPU and GPU kernels both do.

Each has ``run(job, source, target, byte_map, grid, gain)``, over dense tensors of equal strides:

- quantise: from potentials, write the values, and in ``byte_map`` where the gradient passes.
- gate: from a gradient, write what ``byte_map`` lets pass.
- alpha_gradient: from potentials, and the gradient in ``target``, return α·dL/dα.
- pack: from potentials, write the levels to ``byte_map``.
- unpack: write 1 where ``byte_map`` shares a bit with the grid's highest level, else 0.

``byte_map`` has one byte for each element. ``gain`` is a learnt α, which multiplies the grid's
quantum and highest value.
"""

from typing import Literal

Job = Literal["quantise", "gate", "alpha_gradient", "pack", "unpack"]
Grid = tuple[float, float, float]  # the quantum, the highest value and the highest level
