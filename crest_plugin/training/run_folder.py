"""The files of one training run: logs and a checkpoint as it goes, and the model at its end."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO

from crest_plugin.files import atomic_path, locked, refuse_existing, remove_dead_drafts
from crest_plugin.training.history import History
from crest_plugin.training.recipe import Recipe

CHECKPOINT_VERSION = 2
_KEY = "crest_plugin"


class CheckpointWriter(TorchCheckpointIO):
    """Writes checkpoints whole or not at all, but for the one that SLURM's signal asks for.

    That signal may come within a step, so a requeued run redoes the epoch instead.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        if Path(path).name.startswith("hpc_ckpt_"):
            return
        content = io.BytesIO()  # torch would report a full disk as an error of its own
        torch.save(checkpoint, content)
        with atomic_path(Path(path)) as draft:
            draft.write_bytes(content.getvalue())  # getbuffer can crash Python 3.12 on an error


class RunFolder(CheckpointWriter):
    """Lightning has only the first process write through this.

    Attributes:
        model: The file that the finished run is to have.
        resumes: Whether ``admit`` found a checkpoint of this same run.
    """

    def __init__(self, model: Path, recipe: Recipe) -> None:
        self.path, self.model, self.recipe = model.parent, model, recipe
        self.checkpoint, self.record = self.path / "checkpoint.ckpt", self.path / "run.json"
        self.table = self.path / "history.csv"
        self.resumes = False
        self._run: dict[str, Any] = {}
        self._earlier: dict[str, Any] = {}
        self._obstacle: str | None = None
        self._board: TensorBoardLogger | None = None

    @contextmanager
    def held(self, is_writer: bool, overwrite: bool) -> Iterator[None]:
        """Keep other runs out, and refuse at once what can be refused without the data."""
        if not is_writer:
            self._inspect(overwrite)
            yield
            return
        with locked(self.model):
            remove_dead_drafts(self.path)
            self._inspect(overwrite)
            yield

    @property
    def first_format(self) -> int:
        """The format in which the checkpoint's run began, which decides how it reads its data."""
        if not self._earlier or self._obstacle:
            return CHECKPOINT_VERSION
        return self._earlier.get("first_format", self._earlier["format_version"])

    def admit(self, data: str, model: str, overwrite: bool) -> None:
        """Resume if the checkpoint has these digests of data and of model, or else start anew."""
        if self._earlier and not self._obstacle:
            if self._earlier["data"] != data:
                self._obstacle = "is of a run on other data"
            elif self._earlier.get("model", model) != model:
                self._obstacle = "is of a run with another network or transform"
            self._refuse_obstacle(overwrite)
        self.resumes = bool(self._earlier) and not self._obstacle
        self._run = {
            "format_version": CHECKPOINT_VERSION,
            "first_format": self.first_format,
            "recipe": self.recipe.model_dump(),
            "data": data,
            "model": model,
        }

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        super().save_checkpoint({**checkpoint, _KEY: self._run}, path)
        if Path(path) == self.checkpoint:
            # After the checkpoint, so that logs without one never stand in a restart's way.
            self._log(checkpoint["callbacks"]["Historian"]["history"])

    def finish(self, history: History) -> None:
        """Once the model is saved, write the record and give up the checkpoint."""
        self._log(history)
        with atomic_path(self.record) as draft:
            record = {"recipe": self.recipe.model_dump(), "history": history}
            draft.write_text(json.dumps(record, indent=1))
        self.checkpoint.unlink(missing_ok=True)
        self.teardown()

    def teardown(self) -> None:
        if self._board:
            self._board.experiment.close()

    def _log(self, history: History) -> None:
        # Lightning's CSVLogger starts a new file with each attempt, and not whole or not at all.
        with atomic_path(self.table) as draft, draft.open("w", newline="") as file:
            table = csv.DictWriter(file, dict.fromkeys(name for row in history for name in row))
            table.writeheader()
            table.writerows(history)
        if not self._board:
            # TensorBoard forgets what earlier attempts logged, and is told every epoch again.
            self._board = TensorBoardLogger(self.path, "tensorboard", "", purge_step=0)
            self._logged = 0
        for row in history[self._logged :]:
            figures = {name: figure for name, figure in row.items() if name != "epoch"}
            self._board.log_metrics(figures, int(row["epoch"]))
        self._logged = len(history)
        self._board.experiment.flush()

    def _inspect(self, overwrite: bool) -> None:
        if self.checkpoint.exists():
            self._obstacle = self._read_checkpoint()
            self._refuse_obstacle(overwrite)
        elif not overwrite:
            refuse_existing([self.model, self.record, self.table])

    def _refuse_obstacle(self, overwrite: bool) -> None:
        if self._obstacle and not overwrite:
            raise FileExistsError(
                f"{self.checkpoint} {self._obstacle}; choose another --out, or pass --overwrite"
            )

    def _read_checkpoint(self) -> str | None:
        """Why this run cannot go on from it, if the recipe tells."""
        try:
            with zipfile.ZipFile(self.checkpoint) as archive:
                if archive.testzip():  # torch writes checksums, and does not check them
                    return "is damaged"
            run = torch.load(self.checkpoint, "cpu", weights_only=True)[_KEY]
            if run["format_version"] > CHECKPOINT_VERSION:
                return "needs a newer crest_plugin"
            earlier = Recipe(**run["recipe"])
        except PermissionError:
            raise
        except Exception:  # a damaged archive or pickle may raise anything
            return "is damaged or is not from `crest train`"
        self._earlier = run
        changed = [key for key, setting in self.recipe if setting != getattr(earlier, key)]
        if run["format_version"] == 1 and "data" in changed:
            changed.remove("data")  # it had no such table, and a reader may now need an option
        return f"is of a run with another {', '.join(changed)}" if changed else None


class SaveEachEpoch(Checkpoint):
    """Unlike ``ModelCheckpoint``, it can stand beside a user's own."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
