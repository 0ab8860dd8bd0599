"""What a CPU can check of the GPU kernels: their logic, and that they compile for a GPU."""

import os
import subprocess
import sys
from typing import get_args

import pytest
import torch

from crest_plugin.kernels.jobs import Job
from crest_plugin.nn import fused

triton = pytest.importorskip("triton")

# Triton reads TRITON_INTERPRET on import, so this runs in a process of its own.
INTERPRETED = """
import torch
from crest_plugin.nn import few_spikes
from crest_plugin.nn import fused
from crest_plugin.nn import neuron_triton

fused._cpu_kernels = lambda: neuron_triton
torch.manual_seed(0)
edges = torch.arange(-2, 35) * (0.7 / 32)
odd = torch.tensor([float("inf"), -float("inf"), float("nan")])
for dtype in (torch.float32, torch.float16):
    for learnt in (False, True):
        parts = [edges, edges.nextafter(edges - 1), torch.randn(5000), odd[: 2 if learnt else 3]]
        u = torch.cat(parts).to(dtype).requires_grad_()
        alpha = torch.tensor(0.7, requires_grad=True) if learnt else 0.7
        fast, slow = (route.conjoint_value(u, 5, alpha) for route in (fused, few_spikes))
        assert "Conjoint" in fast.grad_fn.name()
        torch.testing.assert_close(fast, slow, rtol=0, atol=0, equal_nan=True)
        inputs, upstream = (u, alpha) if learnt else u, torch.randn_like(u)
        gradients = [torch.autograd.grad(value, inputs, upstream) for value in (fast, slow)]
        torch.testing.assert_close(*gradients, rtol=1e-4, atol=0)
    packed = fused.packed_spikes(u.detach(), 5, 0.7)
    planes = torch.stack([fused.plane(packed, bit, dtype) for bit in (4, 3, 2, 1, 0)])
    assert torch.equal(planes, few_spikes.spikes(u, 5, 0.7))
"""


def test_interpreted_kernels_equal_the_portable_operations():
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    run = subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


@pytest.mark.parametrize("job", get_args(Job))
def test_each_job_compiles_for_a_gpu_with_exact_division(job):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from crest_plugin.nn.neuron_triton import _run_block

    kinds = ["*bf16", "*bf16", "*u8" if "pack" in job else "*u1", "*fp32", "*fp32", "i32"]
    kinds += ["fp32"] * 3 + ["constexpr"] * 2
    signature = dict(zip(_run_block.arg_names, kinds, strict=True))
    source = ASTSource(_run_block, signature, {"JOB": job, "BLOCK": 256})
    assembly = triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"]
    assert ("div.rn.f32" in assembly) == (job not in ("gate", "unpack"))


def test_a_device_where_triton_fails_gets_the_portable_operations():
    with pytest.warns(RuntimeWarning, match="slower tensor operations"):
        assert fused._gpu_kernels.__wrapped__(torch.device("cpu")) is None
