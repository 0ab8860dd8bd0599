"""Timings on a CUDA GPU, beside SpikingJelly's Triton LIF."""

import os

# SpikingJelly reads this on import, and then raises where it would leave its kernel in silence.
os.environ["SJ_LIF_CUDA_IMPLEMENTATION"] = "triton"
