"""A user's network with each side's neuron in it, run in the fastest way that it allows."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.backbones.neurons import Neurons, UnrolledFSN, UnrolledLIF, named_neurons
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import has_memory, lineage
from crest_plugin.inspection.inputs import evaluating
from crest_plugin.models.feeding import Feeding, reset_of

Build = Callable[[Callable[..., nn.Module]], nn.Module]

_MARK = "is_from_factory"  # an attribute of the factory's neurons, which survives a copy
_TRIED_STEPS = 2


@dataclass(frozen=True)
class OwnNetwork:
    """A function from a neuron factory to a module, and what trying it with LIF has shown.

    Attributes:
        build: That function.
        feeding: How the module takes frames.
        has_own_state: It remembers in other layers than the factory's neurons.
        readout: The name of the neuron whose spikes are the output. Every side leaves it out,
            since scores that a neuron clips would handicap some sides more than others.
        first: The name of the neuron before which a still frame need run only once.
    """

    build: Build
    feeding: Feeding | None = None
    has_own_state: bool = False
    readout: str | None = None
    first: str | None = None

    @property
    def stacks_steps(self) -> bool:
        """Whether the module knows nothing of time, so that all steps can run as one batch."""
        return bool(self.feeding and self.feeding.layout == "steps" and not self.has_own_state)

    def made(self, neurons: Neurons) -> nn.Module:
        """The module with these neurons."""

        def neuron(*args: Any, step_mode: str = "s", **others: Any) -> nn.Module:
            if args or others:
                raise InputError(
                    f"the neuron factory takes only step_mode, not {[*others, *args][0]!r}; the "
                    "comparison tunes each neuron's settings"
                )
            made = neurons.hidden()
            if isinstance(made, UnrolledFSN | UnrolledLIF) and not self.stacks_steps:
                made.node.step_mode = step_mode
                made = made.node
            vars(made)[_MARK] = True
            return made

        network = _built(self.build, neuron)
        if not isinstance(network, nn.Module):
            raise InputError(f"the model's function gave a {type(network).__name__}, not a module")
        if not any(_MARK in vars(module) for module in network.modules()):
            raise InputError(
                "the network holds no neuron of the factory, so all sides would be the same; call "
                "the function's argument for each neuron, as in nn.Sequential(layer, neuron())"
            )
        if self.readout:
            _replace(network, self.readout, nn.Identity())
        if self.first and neurons.time_steps > 1:
            layers = _Repeat(neurons.time_steps), network.get_submodule(self.first)
            _replace(network, self.first, nn.Sequential(*layers))
        if not (self.feeding and self.stacks_steps):
            return network
        steps = neurons.time_steps if self.feeding.repeats else None
        return StackedSteps(network, steps, self.feeding.flat, self.first is not None)

    def refuse_lasting_layers(self) -> None:
        """Raise if two networks share weights, which one run would go on training after another."""
        networks = [self.made(named_neurons("lif")) for _ in range(2)]
        first, second = (
            {id(own): name for name, own in chain(made.named_parameters(), made.named_buffers())}
            for made in networks
        )
        if lasting := [name for place, name in first.items() if place in second]:
            raise InputError(
                f"all runs would train the same {lasting[0]}, since it was made outside the "
                "model's function; make it in there, or use copy.deepcopy of its layer"
            )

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
        neurons = {module: name for name, module in model.named_modules() if _MARK in vars(module)}
        calls: list[nn.Module] = []
        for module in model.modules():
            has_weights = bool(list(module.parameters(recurse=False)))
            if module in neurons or (
                has_weights and not isinstance(module, torch.jit.ScriptModule)
            ):
                module.register_forward_pre_hook(lambda called, _: calls.append(called))
        with evaluating(model), torch.no_grad():
            feeding(model, frames)
        _refuse_shared(neurons, calls)
        order = [neurons[module] for module in calls if module in neurons]
        has_own_state = any(_remembers(m) for m in model.modules() if m not in neurons)
        has_readout = feeding.counted_steps and not has_own_state and len(set(order)) > 1
        found = OwnNetwork(self.build, feeding, has_own_state, order[-1] if has_readout else None)
        if order and found.stacks_steps and feeding.repeats:
            sharing = replace(found, first=order[0])
            return sharing if sharing._runs_as(found, frames) else found
        return found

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


def _built(build: Any, factory: Callable[..., nn.Module]) -> Any:
    """The factory goes to the argument called ``neuron``, or else to the first."""
    signature = inspect.signature(build)
    named = signature.parameters.get("neuron")
    by_name = named is not None and named.kind is not named.POSITIONAL_ONLY
    try:
        given = signature.bind(neuron=factory) if by_name else signature.bind(factory)
    except TypeError as error:
        raise InputError(
            f"the model's function must take the neuron factory alone ({error}); wrap it, as in "
            "lambda neuron: Net(neuron, 10)"
        ) from error
    return build(*given.args, **given.kwargs)


def _replace(network: nn.Module, name: str, new: nn.Module) -> None:
    """Under each name that the layer has."""
    old = network.get_submodule(name)
    for alias, module in list(network.named_modules(remove_duplicate=False)):
        if module is old:
            network.set_submodule(alias, new)


def _refuse_shared(neurons: dict[nn.Module, str], calls: list[nn.Module]) -> None:
    """``calls`` are of neurons and of layers with weights. A loop over time repeats both alike."""
    counts = Counter(calls)
    most = max((counts[module] for module in counts if module not in neurons), default=0)
    for neuron, name in neurons.items():
        places = [place for place, module in enumerate(calls) if module is neuron]
        between = calls[places[0] : places[-1]] if places else []
        if len(places) >= 2 * most and any(module not in neurons for module in between):
            raise InputError(
                f"the neuron {name} follows several layers, which would share LIF's potentials; "
                "call neuron() once for each layer"
            )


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
