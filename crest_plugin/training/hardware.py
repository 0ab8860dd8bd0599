"""Where a run trains, and the precision that suits that place."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from crest_plugin.checks import one_of, whole_number
from crest_plugin.errors import InputError
from crest_plugin.torch_internals import has_amx

_PRECISIONS = {"float32": "32-true", "bfloat16": "bf16-mixed", "float16": "16-mixed"}


@dataclass(frozen=True)
class Hardware:
    """``devices`` GPUs, or CPU processes, on each of ``nodes`` machines."""

    accelerator: str = "auto"
    devices: int = 1
    nodes: int = 1

    def __post_init__(self) -> None:
        one_of("--accelerator", self.accelerator, ("auto", "cpu", "cuda"))
        whole_number("--devices", self.devices)
        whole_number("--nodes", self.nodes)
        if self.device.type == "cuda" and self.devices > torch.cuda.device_count():
            raise InputError(
                f"torch sees {torch.cuda.device_count()} GPUs, not {self.devices}; "
                "lower --devices, or pass --accelerator cpu"
            )
        if self.nodes > 1 and self.ignores_slurm and "NODE_RANK" not in os.environ:
            raise InputError(
                f"SLURM did not start {self.processes} tasks, one for each device; use srun with "
                f"--nodes={self.nodes} --ntasks-per-node={self.devices}"
            )

    @property
    def device(self) -> torch.device:
        """The kind of device: by default a CUDA GPU if there is one."""
        if self.accelerator == "auto":
            return torch.device("cuda" if torch.cuda.is_available() else "cpu")
        return torch.device(self.accelerator)

    @property
    def processes(self) -> int:
        """On all machines together."""
        return self.devices * self.nodes

    @property
    def ignores_slurm(self) -> bool:
        """Whether this runs in a SLURM job that did not start one task for each process."""
        if "SLURM_NTASKS" not in os.environ or "TORCHELASTIC_RUN_ID" in os.environ:
            return False
        is_job_script = (
            os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
        )
        is_a_task = "SLURM_PROCID" in os.environ and not is_job_script
        return not is_a_task or os.environ["SLURM_NTASKS"] != str(self.processes)

    @property
    def is_first_process(self) -> bool:
        """Whether this is the process that writes, as its launcher tells."""
        ranks = ["RANK", "LOCAL_RANK", "NODE_RANK"]
        if not self.ignores_slurm:
            ranks.append("SLURM_PROCID")
        return self.processes == 1 or all(os.environ.get(name, "0") == "0" for name in ranks)

    def precision(self, asked: str) -> Any:
        """Lightning's name for a recipe's precision."""
        if self.device.type == "cpu":
            if asked == "float16":
                raise InputError("precision float16 needs a GPU; choose bfloat16 or float32")
            # Without AMX, bfloat16 convolutions gain little or are emulated.
            automatic = "bfloat16" if has_amx() else "float32"
        else:
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            automatic = "bfloat16" if native else "float16"
        return _PRECISIONS[automatic if asked == "auto" else asked]


@contextmanager
def repeatable() -> Iterator[None]:
    """Have cuDNN choose only algorithms that give the same result every time."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=True):
        yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """True float32, so that a score is the same on every device, up to rounding."""
    with (
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield
