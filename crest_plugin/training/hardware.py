"""Where a run trains, and the precision and memory layout that suit that place."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from crest_plugin.checks import one_of, whole_number
from crest_plugin.errors import InputError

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

    def trainer_settings(self, precision: str) -> dict[str, Any]:
        """The arguments of Lightning's ``Trainer`` that depend on the hardware."""
        settings: dict[str, Any] = {
            "accelerator": self.device.type,
            "devices": self.devices,
            "num_nodes": self.nodes,
            "precision": _PRECISIONS[self._precision(precision)],
            "plugins": [],
        }
        if self.processes > 1:
            # Scoring and prediction use this class too, and Lightning is slow to import.
            from lightning.pytorch.plugins import TorchSyncBatchNorm

            from crest_plugin.training.shared_norm import SharedBatchNorm

            settings["strategy"] = "ddp"
            on_gpu = self.device.type == "cuda"
            settings["plugins"] = [TorchSyncBatchNorm() if on_gpu else SharedBatchNorm()]
        return settings

    def _precision(self, asked: str) -> str:
        if self.device.type == "cpu":
            if asked == "float16":
                raise InputError("precision float16 needs a GPU; choose bfloat16 or float32")
            # Without AMX, bfloat16 convolutions gain little or are emulated.
            automatic = "bfloat16" if torch.cpu._is_amx_tile_supported() else "float32"
        else:
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            automatic = "bfloat16" if native else "float16"
        return automatic if asked == "auto" else asked


def layout_for(device: torch.device, precision: str) -> torch.memory_format:
    """Channels-last, but for a GPU's float32 without TensorFloat cores."""
    is_old_gpu = device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)
    is_plain = is_old_gpu and precision == _PRECISIONS["float32"]
    return torch.contiguous_format if is_plain else torch.channels_last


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
