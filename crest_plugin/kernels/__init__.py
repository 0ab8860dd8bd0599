"""What the Numba kernels share: compiling, and running on torch's threads."""
