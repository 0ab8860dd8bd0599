"""What all runs of a comparison share, and how one run follows from it."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback
from torch import nn

from crest_plugin import __version__
from crest_plugin.backbones.neurons import LEAKY, OPTIONS, named_neurons
from crest_plugin.checks import non_negative_number, positive_number, whole_number
from crest_plugin.comparison.own_networks import OwnNetwork
from crest_plugin.comparison.sides import Side
from crest_plugin.comparison.splits import Splits
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.nn.few_spikes import MAX_STEPS
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows.fit import fit
from crest_plugin.workflows.preparation import Preparation
from crest_plugin.workflows.recipes import recipe_for

Choice = dict[str, float]  # the learning rate, and a side's own settings

_USUAL_STEPS = 5


class Run(NamedTuple):
    """One training. ``seed`` is added to the recipe's, and ``epochs`` replaces its own."""

    side: Side
    choice: Choice
    seed: int = 0
    epochs: int | None = None
    compiled: bool = False


@dataclass(frozen=True)
class Plan:
    """It is sent to the worker processes.

    Attributes:
        recipe: Without the neuron's options.
        options: Those options, as ``create_model`` takes them.
        own: The user's network, if the recipe names none.
        reads_sequences: Whether neurons with memory are given the frames' time steps.
        task: Its name.
        test_samples: Their number.
        identity: Digests of the data, the transform and the network.
        details: Digests of what else decides the runs, though their names do not follow from it.
        folder: Holds a folder for each run.
    """

    recipe: Recipe
    options: dict[str, Any]
    own: OwnNetwork | None
    splits: Splits
    transform: Transform | None
    classes: Sequence[str] | None
    accelerator: str
    folder: Path
    reads_sequences: bool = False
    task: str = ""
    test_samples: int = 0
    identity: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)

    def first_choice(self, side: Side) -> Choice:
        """Where tuning starts: the side's own values, or else the recipe's, or the defaults."""
        given = self._options_of(side)
        if (decay := non_negative_number("decay", given.get("decay", 0))) >= 1:
            raise InputError(f"decay is the share that a step keeps, below 1, not {decay}")
        if decay and "tau" not in side.changes.get("model", {}):
            given["tau"] = 1 / (1 - decay)
        own = {
            name: positive_number(name, given.get(name, usual))
            for name, usual in side.own_settings.items()
        }
        return {"learning_rate": self._side_recipe(side).learning_rate, **own}

    def steps(self, side: Side) -> int:
        """The side's K, T or most spikes."""
        return self._options_of(side).get("steps", _USUAL_STEPS)

    def neuron_options(self, run: Run) -> dict[str, Any]:
        """``create_model``'s options for the run's neuron."""
        side, given = run.side, self._options_of(run.side)
        own = {name: run.choice[name] for name in side.own_settings}
        options: dict[str, Any] = {"neuron": side.neuron, "steps": self.steps(side), **own}
        if not self.own:  # whose function decides what its first layer is fed
            shared = whole_number("steps", self.options.get("steps", _USUAL_STEPS))
            options["input_steps"] = given.get("input_steps", min(shared, MAX_STEPS))
        for flag, owners in (("learn_alpha", ("fsn", "fsn-bp")), ("frame_per_step", LEAKY)):
            if given.get(flag) and side.neuron in owners:
                options[flag] = given[flag]
        if self.reads_sequences and "tau" in options:
            options["decay"] = 1 - 1 / options.pop("tau")
        elif side.kind == "fsn-memory":
            raise InputError(
                "fsn-memory needs a classifier on frames with time; give MESTOR n_frames, or "
                "compare fsn"
            )
        return options

    def recipe_of(self, run: Run) -> Recipe:
        """All that ``fit`` is told for this run."""
        recipe, options = self._side_recipe(run.side), self.neuron_options(run)
        changes = {
            "learning_rate": run.choice["learning_rate"],
            "seed": (recipe.seed + run.seed) % 2**32,
            "compile": run.compiled,
        }
        if run.epochs:
            frozen = round(recipe.frozen_norm_epochs * run.epochs / recipe.epochs)
            changes |= {"epochs": run.epochs, "frozen_norm_epochs": min(frozen, run.epochs - 1)}
        if run.side.neuron == "relu":  # which has no spikes to penalise
            changes["accumulate_penalty"] = 0.0
        if self.own:
            fed = self.own.recipe_changes(
                named_neurons(**options), options["steps"], recipe.time_steps
            )
            return recipe_for(recipe, None, changes | fed)
        return recipe_for(recipe, None, {**changes, "model": options})

    def folder_of(self, run: Run) -> Path:
        """Its name follows from all that decides the run, so equal runs are made once."""
        options, recipe = self.neuron_options(run), self.recipe_of(run)
        name = digest([__version__, self.identity, options, recipe.model_dump()])
        return self.folder / f"{run.side.neuron}-{name}"

    def prepared(self, run: Run) -> tuple[Preparation, TrainedModel]:
        """The run's data, and its model before the first step."""
        train, validation = self.splits[:2]
        preparation = Preparation(self._network(run), self.recipe_of(run), train, validation, False)
        model, _ = preparation.prepared(self.transform, self.classes, Hardware(self.accelerator))
        return preparation, model

    def fitted(self, run: Run, callback: Callback, out: Path | None) -> TrainedModel:
        """The trained model. A run that was stopped goes on from its checkpoint in ``out``."""
        if run.compiled:  # past a few variants of one function, torch would quietly stop compiling
            torch.compiler.reset()
        return fit(
            self._network(run),
            self.splits.train,
            self.transform,
            recipe=self.recipe_of(run),
            validation=self.splits.validation,
            classes=self.classes,
            out=out,
            overwrite=True,
            accelerator=self.accelerator,
            callbacks=callback,
            verbose=False,
        )

    def _options_of(self, side: Side) -> dict[str, Any]:
        return self.options | side.changes.get("model", {})

    def _side_recipe(self, side: Side) -> Recipe:
        changes = dict(side.changes)
        table = {key: own for key, own in changes.pop("model", {}).items() if key not in OPTIONS}
        of_ours = {*table, "input_steps", "frame_per_step"} & side.changes.get("model", {}).keys()
        if of_ours and self.own:
            raise InputError(f"{side.label} sets model.{min(of_ours)}, which your network lacks")
        return recipe_for(
            self.recipe, table.get("name"), changes | ({"model": table} if table else {})
        )

    def _network(self, run: Run) -> nn.Module | None:
        if not self.own:
            return None
        torch.manual_seed(self.recipe_of(run).seed)  # so that all sides start from the same weights
        return self.own.made(named_neurons(**self.neuron_options(run)))


def digest(description: Any) -> str:
    """16 hex digits that follow from plain values."""
    text = json.dumps(description, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
