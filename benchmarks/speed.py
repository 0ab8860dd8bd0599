"""Run every speed benchmark, each in its own process, and rewrite the docs' tables."""

import subprocess
import sys

import torch

ON_THE_CPU = "neuron train_step mestor spike_mode startup detector sparse export sweep".split()

if __name__ == "__main__":
    for name in [*ON_THE_CPU, *["gpu", "gpu_training"] * torch.cuda.is_available(), "report"]:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
