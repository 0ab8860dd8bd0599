"""The files of one training run: logs and a checkpoint as it goes, and the model at its end."""

import csv
import json
import os
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from crest_plugin.files import atomic_path, refuse_existing, remove_drafts
from crest_plugin.storage.model_file import FILE_NAME, Card, save
from crest_plugin.training.history import History
from crest_plugin.training.recipe import Recipe

CHECKPOINT_VERSION = 1
_KEY = "crest_plugin"


class RunFolder(TorchCheckpointIO):
    """Lightning has only the first process write through this."""

    def __init__(self, path: Path, recipe: Recipe, data_fingerprint: str | None) -> None:
        self.path, self.recipe = path, recipe
        self.checkpoint = path / "checkpoint.ckpt"
        self.model, self.record = path / FILE_NAME, path / "run.json"
        self.table, self.board = path / "history.csv", path / "tensorboard"
        self._run = {
            "format_version": CHECKPOINT_VERSION,
            "recipe": recipe.model_dump(),
            "data": data_fingerprint,
        }
        self._board_writer: SummaryWriter | None = None

    def claim(self, overwrite: bool) -> Path | None:
        """The checkpoint to go on from, if this same run left one. Refuses to replace others."""
        obstacle = self._obstacle_to_resuming() if self.checkpoint.exists() else None
        if self.checkpoint.exists() and not obstacle:
            return self.checkpoint
        if obstacle and not overwrite:
            raise FileExistsError(
                f"{self.checkpoint} {obstacle}; choose another --out, or pass --overwrite"
            )
        if not overwrite:
            refuse_existing([self.model, self.record, self.table])
        self.path.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK):
            raise PermissionError(f"{self.path} cannot be written to; choose another --out")
        return None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        with atomic_path(self.checkpoint) as draft, draft.open("wb") as file:
            torch.save({**checkpoint, _KEY: self._run}, file)
        # After the checkpoint, so that logs without one never stand in a restart's way.
        self._log(checkpoint["callbacks"]["Historian"]["history"])

    def finish(self, model: nn.Module, card: Card, history: History) -> None:
        """Write the model and the record, and only then give up the checkpoint."""
        self._log(history)
        save(model, card, self.model)
        with atomic_path(self.record) as draft:
            record = {"recipe": self.recipe.model_dump(), "history": history}
            draft.write_text(json.dumps(record, indent=1))
        self.checkpoint.unlink(missing_ok=True)
        remove_drafts(self.path)

    def teardown(self) -> None:
        if self._board_writer:
            self._board_writer.close()

    def _log(self, history: History) -> None:
        with atomic_path(self.table) as draft, draft.open("w", newline="") as file:
            table = csv.DictWriter(file, history[0])
            table.writeheader()
            table.writerows(history)
        if not self._board_writer:
            # TensorBoard forgets what earlier attempts logged, and is told every epoch again.
            self._board_writer, self._logged = SummaryWriter(self.board, purge_step=0), 0
        for row in history[self._logged :]:
            for name in row.keys() - {"epoch"}:
                self._board_writer.add_scalar(name, row[name], row["epoch"])
        self._logged = len(history)
        self._board_writer.flush()

    def _obstacle_to_resuming(self) -> str | None:
        try:
            run = torch.load(self.checkpoint, "cpu", weights_only=True)[_KEY]
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError):
            return "is damaged or is not from `crest train`"
        if run["format_version"] > CHECKPOINT_VERSION:
            return "needs a newer crest_plugin"
        earlier = Recipe(**run["recipe"])
        changed = [key for key, setting in self.recipe if setting != getattr(earlier, key)]
        if changed:
            return f"is of a run with another {', '.join(changed)}"
        return None if run["data"] == self._run["data"] else "is of a run on other data"
