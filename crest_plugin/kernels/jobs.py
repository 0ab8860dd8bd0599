"""What the neuron's CPU and GPU kernels both do.

Each has ``run(job, source, target, octets, grid, gain)``, over dense tensors of equal strides:

- quantise: from potentials, write the values, and in ``octets`` where the gradient passes.
- gate: from a gradient, write what ``octets`` lets pass.
- alpha_gradient: from potentials, and the gradient in ``target``, return α·dL/dα.
- pack: from potentials, write the levels to ``octets``.
- unpack: write 1 where ``octets`` shares a bit with the grid's highest level, else 0.

``gain`` is a learnt α, which multiplies the grid's quantum and highest value.
"""

from typing import Literal

Job = Literal["quantise", "gate", "alpha_gradient", "pack", "unpack"]
Grid = tuple[float, float, float]  # the quantum, the highest value and the highest level
