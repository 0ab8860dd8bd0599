"""A user's network with each side's neuron in it, run in the fastest way that it allows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.backbones.neurons import Neurons, UnrolledFSN, UnrolledLIF, named_neurons
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import has_memory, lineage
from crest_plugin.inspection.inputs import evaluating
from crest_plugin.models.feeding import Feeding, reset_of

Build = Callable[[Callable[..., nn.Module]], nn.Module]

_NUMBER = "crest_number"  # the attribute that counts the factory's neurons; it survives a copy
_TRIED_STEPS = 2


@dataclass(frozen=True)
class OwnNetwork:
    """A function from a neuron factory to a module, and what trying it with LIF has shown.

    Attributes:
        build: That function.
        feeding: How the module takes frames.
        has_own_state: It remembers in other layers than the factory's neurons.
        readout: The number of the neuron whose spikes are the output. Every side leaves it out,
            since scores that a neuron clips would handicap some sides more than others.
        first: The number of the neuron before which a still frame need run only once.
    """

    build: Build
    feeding: Feeding | None = None
    has_own_state: bool = False
    readout: int | None = None
    first: int | None = None

    @property
    def stacks_steps(self) -> bool:
        """Whether the module knows nothing of time, so that all steps can run as one batch."""
        return bool(self.feeding and self.feeding.layout == "steps" and not self.has_own_state)

    def made(self, neurons: Neurons) -> nn.Module:
        """The module with these neurons."""
        numbers = count()

        def neuron(*args: Any, step_mode: str = "s", **others: Any) -> nn.Module:
            if args or others:
                raise InputError(
                    f"the neuron factory takes only step_mode, not {[*others, *args][0]!r}; the "
                    "comparison tunes each neuron's settings"
                )
            made = self._neuron(neurons, number := next(numbers), step_mode)
            vars(made)[_NUMBER] = number
            return made

        network = self.build(neuron)
        if not isinstance(network, nn.Module):
            raise InputError(f"the model's function gave a {type(network).__name__}, not a module")
        if not any(_NUMBER in vars(module) for module in network.modules()):
            raise InputError(
                "the network holds no neuron of the factory, so all sides would be the same; call "
                "the function's argument for each neuron, as in nn.Sequential(layer, neuron())"
            )
        if not (self.feeding and self.stacks_steps):
            return network
        steps = neurons.time_steps if self.feeding.repeats else None
        return StackedSteps(network, steps, self.feeding.flat, self.first is not None)

    def recipe_changes(self, neurons: Neurons, steps: int, fixed: int | None) -> dict[str, Any]:
        """How ``fit`` is to feed ``made(neurons)``. ``fixed`` is the recipe's ``time_steps``."""
        if not self.feeding:
            return {}
        if self.stacks_steps:
            if fixed:
                raise InputError("time_steps is for networks with a loop of their own; set steps")
            return {"layout": "batch"}
        if self.feeding.repeats and not fixed:
            fixed = steps if self.has_own_state else neurons.time_steps
        return {"layout": self.feeding.layout, "time_steps": fixed}

    def studied(self, model: nn.Module, feeding: Feeding, frames: Tensor) -> "OwnNetwork":
        """With what ``model``, made with LIF and fed as ``fit`` would, shows on ``frames``."""
        neurons = [module for module in model.modules() if _NUMBER in vars(module)]
        order: list[int] = []
        for neuron in neurons:
            neuron.register_forward_pre_hook(lambda called, _: order.append(vars(called)[_NUMBER]))
        with evaluating(model), torch.no_grad():
            feeding(model, frames)
        has_own_state = any(_remembers(m) for m in model.modules() if m not in neurons)
        has_readout = feeding.counted_steps and not has_own_state and len(set(order)) > 1
        found = OwnNetwork(self.build, feeding, has_own_state, order[-1] if has_readout else None)
        if order and found.stacks_steps and feeding.repeats:
            sharing = replace(found, first=order[0])
            return sharing if sharing._runs_as(found, frames) else found
        return found

    def _neuron(self, neurons: Neurons, number: int, step_mode: str) -> nn.Module:
        if number == self.readout:
            return nn.Identity()
        made = neurons.hidden()
        if self.stacks_steps:
            spreads = number == self.first and neurons.time_steps > 1
            return nn.Sequential(_Repeat(neurons.time_steps), made) if spreads else made
        if isinstance(made, UnrolledFSN | UnrolledLIF):
            made.node.step_mode = step_mode
            return made.node
        return made

    def _runs_as(self, other: "OwnNetwork", frames: Tensor) -> bool:
        """It does not if a shortcut passes the first neuron by, or the network mixes samples."""
        outputs = []
        for own in (other, self):
            torch.manual_seed(0)
            network = own.made(named_neurons("lif", _TRIED_STEPS)).to(frames.device).eval()
            try:
                with torch.no_grad():
                    outputs.append(network(frames))
            except Exception:  # a wrong shape may raise anything in someone's network
                return False
        expected, found = outputs
        return expected.shape == found.shape and torch.allclose(expected, found, atol=1e-5)


def _remembers(module: nn.Module) -> bool:
    """SpikingJelly's dropout keeps only its mask, which changes no answer."""
    is_dropout = "spikingjelly.Dropout" in lineage(module)
    return has_memory(module) or (reset_of(module) is not None and not is_dropout)


class StackedSteps(nn.Module):
    """Runs a network of one time step on all steps at once, and averages its output over them.

    Args:
        network: Takes ``[T·B, ...]``.
        steps: T for still frames ``[B, ...]``, or None for sequences ``[B, T, ...]``.
        flat: The network takes vectors.
        repeats_inside: It makes the T copies of a still frame itself, after its first layer.
    """

    def __init__(
        self, network: nn.Module, steps: int | None, flat: bool, repeats_inside: bool
    ) -> None:
        super().__init__()
        self.network, self.steps = network, steps
        self.flat, self.repeats_inside = flat, repeats_inside

    def forward(self, frames: Tensor) -> Tensor:
        steps = self.steps or frames.shape[1]
        if self.steps is None:
            for module in self.network.modules():
                if isinstance(module, UnrolledFSN | UnrolledLIF):
                    module.time_steps = steps
            frames = frames.transpose(0, 1).flatten(0, 1)
        elif steps > 1 and not self.repeats_inside:
            frames = torch.cat([frames] * steps)
        outputs = self.network(frames.flatten(1) if self.flat else frames)
        return outputs.unflatten(0, (steps, -1)).mean(0) if steps > 1 else outputs


class _Repeat(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def forward(self, currents: Tensor) -> Tensor:
        return torch.cat([currents] * self.steps)
