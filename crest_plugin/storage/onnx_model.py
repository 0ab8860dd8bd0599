"""An exported model, run by ONNX Runtime and called as the original was."""

from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError


class OnnxModel(nn.Module):
    """Takes float frames, and returns what the model that was exported returns."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # its errors are raised too
        # Threads that spin between calls would take the cores from MESTOR and NMS.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base
            raise RuntimeError(error) from error
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        self._input = self.session.get_inputs()[0]

    def forward(self, frames: Tensor) -> Any:
        """The output for ``frames`` ``[B, C, H, W]``, of the size that it was exported at."""
        if list(frames.shape[1:]) != self._input.shape[1:]:
            raise InputError(
                f"this model was exported for frames of {self._input.shape[1:]}, not "
                f"{list(frames.shape[1:])}; use the original model for other sizes"
            )
        (output,) = self.session.run(None, {self._input.name: frames.float().numpy(force=True)})
        return torch.from_numpy(output)
