"""A network, its objective and its validation, as Lightning takes them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from crest_plugin.energy.accumulate_cost import AccumulateCost
from crest_plugin.training.batches import loader, usable_batch_size
from crest_plugin.training.cuda_graph import graphed
from crest_plugin.training.hardware import full_precision
from crest_plugin.training.objective import DRAWS, Objective, Pick, Scoring
from crest_plugin.training.optimisation import optimiser_and_schedule
from crest_plugin.training.recipe import Recipe
from crest_plugin.training.shared_norm import batch_norms


class Training(LightningModule):
    """``output`` runs the network on a validation batch's input."""

    def __init__(
        self,
        network: nn.Module,
        objective: Objective,
        validation: Scoring | None,
        output: Callable[[Tensor], Tensor],
        recipe: Recipe,
        processes: int,
    ) -> None:
        super().__init__()
        self.model = network  # checkpoints know it by this name
        self.objective, self.validation, self.output = objective, validation, output
        self.recipe = recipe
        self.batch_size = usable_batch_size(recipe.batch_size, len(objective.samples), processes)
        self.steps_per_epoch = len(objective.samples) // self.batch_size
        self._losses: list[Tensor] = []
        self._results: dict[int, Any] = {}
        self._fastest_forward: Callable[..., Any] | None = None
        self._is_frozen = False
        self._cost: AccumulateCost | None = None

    def train_dataloader(self) -> DataLoader:
        return loader(self.objective.samples, self.trainer, self.batch_size, self.recipe.seed)

    def val_dataloader(self) -> Any:
        if not self.validation:
            return []
        return loader(self.validation.samples, self.trainer, self.batch_size)

    def configure_optimizers(self) -> Any:
        # Lightning's own estimate would start the loader before a checkpoint's step is restored.
        steps = self.recipe.epochs * self.steps_per_epoch
        optimizer, schedule = optimiser_and_schedule(self.model, self.recipe, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        if not self.recipe.accumulate_penalty:
            return
        if self.recipe.compile:  # code compiled for an earlier run would skip the new hooks
            torch.compiler.reset()
        # A sparse layer's fan-out depends on the batch, so all processes and restarts take one.
        indices = np.linspace(0, len(self.objective.samples) - 1, self.batch_size, dtype=np.int64)
        draws = np.full((len(indices), DRAWS), 0.5, np.float32)
        batch = self.objective.samples.batch(Pick(indices, np.zeros_like(indices), draws))
        batch = self.transfer_batch_to_device(batch, self.device, 0)
        with self.trainer.precision_plugin.forward_context():
            self._cost = AccumulateCost(self.model, lambda: self.objective.loss(batch, self.model))

    def on_train_epoch_start(self) -> None:
        # A flat region sits on one level, so any drift of the statistics moves all of it at once.
        # With them fixed, the last epochs fit the very function that is used afterwards.
        left = self.recipe.epochs - self.global_step // self.steps_per_epoch
        if left <= self.recipe.frozen_norm_epochs and not self._is_frozen:
            for norm in batch_norms(self.model):
                norm.eval()
            self._is_frozen, self._fastest_forward = True, None

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if device.type == "cpu":  # where it is already, and where a small network notices the walk
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def training_step(self, indexed_batch: tuple[np.ndarray, Any]) -> Tensor:
        if not self._losses:  # so that dropout draws the same after a restart
            entropy = [self.recipe.seed, self.global_step, self.global_rank]
            seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
            # torch.manual_seed takes milliseconds to queue a call for each unused kind of device.
            torch.default_generator.manual_seed(seed)
            if self.device.type == "cuda":
                torch.cuda.manual_seed(seed)
        loss = self._loss(indexed_batch[1])
        self._losses.append(loss.detach())
        return loss

    def validation_step(self, indexed_batch: tuple[np.ndarray, Any]) -> None:
        indices, batch = indexed_batch
        if self.validation and len(indices):
            with full_precision(self.device):
                results = self.validation.results(batch, self.output)
            self._results.update(zip(indices.tolist(), results, strict=True))

    def mean_loss(self) -> float:
        """Of the steps since the last call, over all processes, each of which must ask."""
        losses, self._losses = self._losses or [torch.zeros((), device=self.device)], []
        return float(self.trainer.strategy.reduce(torch.stack(losses).float().mean()))

    def validation_scores(self) -> dict[str, float]:
        """The last validation's figures over all processes, each of which must ask."""
        parts = [self._results] * self.trainer.world_size
        if len(parts) > 1:
            torch.distributed.all_gather_object(parts, self._results)
        results, self._results = {index: part[index] for part in parts for index in part}, {}
        if not (self.validation and results):
            return {}
        scores = self.validation.scores([results[index] for index in range(len(results))])
        return {f"val_{name}": score for name, score in scores.items() if isinstance(score, float)}

    def _loss(self, batch: Any) -> Tensor:
        if not self._cost:
            return self.objective.loss(batch, self._forward)
        costs = []

        def forward(*inputs: Any) -> Any:
            output, cost = self._forward(*inputs)
            costs.append(cost)
            return output

        with self._cost.watching():
            loss = self.objective.loss(batch, forward)
        return loss + self.recipe.accumulate_penalty * torch.stack(costs).mean()

    def _forward(self, *inputs: Any) -> Any:
        """The network, compiled or graphed. Validation is too short to repay graphs of its own."""
        if not self._fastest_forward:
            forward: Callable[..., Any] = self._cost.forward if self._cost else self.model
            if self.recipe.compile:
                forward = torch.compile((self._cost or self.model).forward)
            if self.objective.is_static and inputs[0].is_cuda and self.trainer.world_size == 1:
                forward = graphed(forward, self.model, inputs[0])
            vars(self)["_fastest_forward"] = forward  # a module would be registered a second time
        return vars(self)["_fastest_forward"](*inputs)
