"""What a CPU can check of the GPU kernels with memory: their logic, and that they compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from tests.nn.test_memory import variants

triton = pytest.importorskip("triton")

# Triton reads TRITON_INTERPRET on import, so this runs in a process of its own.
INTERPRETED = """
import torch
from crest_plugin.nn import sequence, sequence_triton
from tests.nn.test_memory import assert_kernels_equal_portable, variants

sequence._kernels = lambda is_cpu: sequence_triton
for dynamics in variants():
    assert_kernels_equal_portable(dynamics, torch.float32, "cpu")
"""


@pytest.mark.skipif(
    Version(triton.__version__) < Version("3.8"),
    reason="Triton 3.6's interpreter cannot take an argument as a loop's bound under NumPy 2.4",
)
def test_the_interpreted_kernels_equal_the_portable_operations():
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, cwd=root, check=True)


@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize("dynamics", list(variants())[2::3], ids=lambda d: f"{d.reset}-{d.top}")
def test_they_compile_for_an_h100(dynamics, is_backward):
    from triton.backends.compiler import GPUTarget

    from crest_plugin.nn.sequence_triton import _run_block

    names = _run_block.arg_names
    kinds = ["*bf16"] * 3 + ["*fp32"] * 10 + ["fp32"] * 5 + ["i32"] * 3 + ["fp32"] * 4
    flags = (dynamics.reset_learns, dynamics.top == 1, dynamics.resets_late, dynamics.is_readout)
    settings = (dynamics.surrogate.shape, dynamics.reset, *flags, 512)
    constants = dict(zip(names[len(kinds) :], settings, strict=True))
    if not is_backward:
        constants |= dict.fromkeys(names[3:13])
    signature = dict(zip(names, kinds, strict=False)) | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(_run_block, signature, constants)
    assert "st.global" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
