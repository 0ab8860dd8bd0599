"""An exported model, run by ONNX Runtime and called as the original was."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.tasks.detection.priors import LEAST_CONFIDENCE, priors_of

if TYPE_CHECKING:
    from crest_plugin.tasks.detection.priors import Priors

_STATE_KEY = "crest_state"
_CHECKSUM_KEY = "crest_checksum"
_TRAILER_BYTES = len(_CHECKSUM_KEY) + 8 + 6  # the key, its hex digits, and three tags with lengths


class StatePort(NamedTuple):
    """A state's names in the graph, its shape for one sample, and the value that it starts at."""

    input: str
    output: str
    shape: list[int]
    rest: float


def state_metadata(ports: Sequence[StatePort]) -> dict[str, str]:
    """The entry that lists a file's states, if it has any."""
    return {_STATE_KEY: json.dumps([port._asdict() for port in ports])} if ports else {}


def with_checksum(content: bytes) -> bytes:
    """An ONNX file with one more entry of metadata. Protobuf merges messages that are joined."""
    import onnx

    entry = onnx.StringStringEntryProto(key=_CHECKSUM_KEY, value=_checksum_of(content))
    return content + onnx.ModelProto(metadata_props=[entry]).SerializeToString()


def _checksum_of(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


class OnnxModel(nn.Module):
    """Takes float frames, and returns what the model that was exported returns.

    Attributes:
        state: What its neurons carry to the next call, by the input's name. Empty at rest.
    """

    is_exported = True
    priors: "Priors"  # of a detector of ours

    def __init__(self, path: Path) -> None:
        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # its errors are raised too
        # Threads that spin between calls would take the cores from MESTOR and NMS.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        content = path.read_bytes()
        checksum = _checksum_of(content[:-_TRAILER_BYTES])
        if _CHECKSUM_KEY.encode() in content and not content.endswith(checksum.encode()):
            raise InputError("it was damaged or edited, as its checksum shows; export it again")
        try:
            self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        except Exception as error:  # its errors share no other base
            raise InputError(
                f"it is damaged or is not a model in ONNX ({error}); export it again"
            ) from error
        self._input = self.session.get_inputs()[0]
        self._ports = [
            StatePort(**port) for port in json.loads(self.metadata.get(_STATE_KEY, "[]"))
        ]
        self.state: dict[str, np.ndarray] = {}

    def reset(self) -> None:
        """Return every neuron to rest."""
        self.state = {}

    def forward(self, frames: Tensor) -> Any:
        """The output for a batch of ``frames`` of the size that it was exported at."""
        shape = self._input.shape
        fixed = [(axis, size) for axis, size in enumerate(shape) if isinstance(size, int)]
        if frames.ndim != len(shape) or any(frames.shape[axis] != size for axis, size in fixed):
            raise InputError(
                f"this model was exported for frames of {shape}, not {list(frames.shape)}; use "
                "the original model for other sizes"
            )
        state = self._state_for(frames.shape[shape.index("batch")]) if self._ports else {}
        inputs = {self._input.name: frames.float().numpy(force=True), **state}
        outputs = self.session.run(None, inputs)
        own = len(outputs) - len(state)
        self.state = dict(zip(state, outputs[own:], strict=True))
        tensors = tuple(map(torch.from_numpy, outputs[:own]))
        return tensors if len(tensors) > 1 else tensors[0]

    def _state_for(self, samples: int) -> dict[str, np.ndarray]:
        if not self.state:
            return {p.input: np.full((samples, *p.shape), p.rest, np.float32) for p in self._ports}
        held = len(self.state[self._ports[0].input])
        if held != samples:
            raise InputError(
                f"this model remembers a batch of {held}, and is given one of {samples}; call "
                "crest.reset(model) before each new batch"
            )
        return self.state

    def boxes(
        self, potentials: Tensor, size: Sequence[int], confidence: float = LEAST_CONFIDENCE
    ) -> list[np.ndarray]:
        """As the exported detector's own."""
        return priors_of(self).boxes(potentials, size, confidence)
