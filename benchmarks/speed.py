"""Run every speed benchmark, each in its own process, and rewrite the docs' tables."""

import subprocess
import sys

import torch

ON_THE_CPU = [
    *("neuron.speed", "neuron.sequence", "neuron.train_step", "neuron.spike_mode"),
    *("memory.speed", "mestor.speed", "training.fit"),
    *("detection.speed", "segmentation.speed"),
    *("deployment.startup", "deployment.export", "deployment.sweep"),
]
ON_A_GPU = ["gpu.speed", "gpu.training"]

if __name__ == "__main__":
    for name in [*ON_THE_CPU, *(ON_A_GPU if torch.cuda.is_available() else []), "report"]:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
