"""Running Lightning's trainer."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from crest_plugin.training.hardware import Hardware, repeatable
from crest_plugin.training.history import Historian, History
from crest_plugin.training.lightning_module import Training
from crest_plugin.training.run_folder import CheckpointWriter, RunFolder, SaveEachEpoch
from crest_plugin.training.shared_norm import SharedBatchNorm


def run_epochs(
    training: Training,
    hardware: Hardware,
    folder: RunFolder | None,
    logger: Any,
    callbacks: Sequence[Callback],
    verbose: bool,
) -> History:
    """Train, from the folder's checkpoint if it has accepted one, and give each epoch's figures."""
    on_terminal = sys.stdout.isatty()  # in a log, a bar would fill thousands of lines
    historian = Historian(
        print_epochs=verbose and not on_terminal,
        has_listeners=bool(logger or callbacks or (verbose and on_terminal)),
    )
    callbacks = [historian, *callbacks]
    if verbose and on_terminal and not _has(callbacks, ProgressBar):
        callbacks.append(TQDMProgressBar(10))
    plugins = [*_plugins(hardware, training.objective.is_static), folder or CheckpointWriter()]
    if folder:
        callbacks.append(SaveEachEpoch(folder.checkpoint))
    checkpoint = folder.checkpoint if folder and folder.resumes else None
    with _quiet_lightning(), repeatable():
        trainer = Trainer(
            accelerator=hardware.device.type,
            devices=hardware.devices,
            num_nodes=hardware.nodes,
            strategy=_strategy(hardware, training.objective.is_static),
            precision=hardware.precision(training.recipe.precision),
            plugins=plugins,
            max_epochs=training.recipe.epochs,
            # A folder of its own, since under SLURM it resumes from any hpc_ckpt_1.ckpt there.
            default_root_dir=Path(folder.path if folder else ".", "lightning_logs"),
            logger=logger or False,
            callbacks=callbacks,
            enable_checkpointing=_has(callbacks, Checkpoint),
            enable_progress_bar=_has(callbacks, ProgressBar),
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
        )
        if hardware.is_first_process:
            rank_zero_only.rank = 0  # type: ignore[attr-defined]  # it may be an unused SLURM task's
            if checkpoint:
                print(f"Going on from {checkpoint}", file=sys.stderr)
        try:
            trainer.fit(training.train(), ckpt_path=checkpoint, weights_only=True)
        except SIGTERMException as stop:  # which would end the process as a success
            remedy = "the same command goes on" if folder else "with out=, a run can go on"
            raise InterruptedError(f"stopped; {remedy} from the last epoch") from stop
    return historian.history


def _has(callbacks: Sequence[Callback], kind: type) -> bool:
    return any(isinstance(callback, kind) for callback in callbacks)


def _strategy(hardware: Hardware, is_static: bool) -> str:
    if hardware.processes == 1:
        return "auto"
    return "ddp" if is_static else "ddp_find_unused_parameters_true"


def _plugins(hardware: Hardware, is_static: bool) -> list[Any]:
    plugins: list[Any] = [LightningEnvironment()] if hardware.ignores_slurm else []
    if hardware.processes > 1:
        # torch's own replaces the layers, which would lose SpikingJelly's step mode.
        is_torchs = hardware.device.type == "cuda" and is_static
        plugins.append(TorchSyncBatchNorm() if is_torchs else SharedBatchNorm())
    return plugins


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's advice, which is about choices that users of a recipe do not make."""
    for name in (
        "lightning.pytorch.utilities.rank_zero",
        "lightning.fabric.utilities.distributed",
        "lightning.pytorch.accelerators.cuda",
    ):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        warnings.filterwarnings("ignore", "The AccumulateGrad node")  # of any CUDA graph
        warnings.filterwarnings("ignore", "Be aware that when using `ckpt_path`, callbacks")
        warnings.filterwarnings("ignore", "Total length of `list` across ranks is zero")
        yield
