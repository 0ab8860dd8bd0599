"""From a card and its weights to a network."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.models.resizing import resize
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.card import Card, set_neurons
from crest_plugin.tasks.networks import (
    create_model,
    is_ours,
    is_registered,
    made_by,
    options_taken,
    outline,
)
from crest_plugin.torch_internals import not_compiled


def loaded_network(
    card: Card,
    weights: Mapping[str, Tensor],
    architecture: nn.Module | Callable[..., nn.Module] | None,
) -> nn.Module:
    """The card's network, or the user's ``architecture``, with these weights."""
    with torch.random.fork_rng(devices=[]):  # loading should not disturb a seeded program
        network = _built(card, weights, architecture)
        for name in card.resized:
            if f"{name}.weight" in weights and name in dict(network.named_modules()):
                resize(network.get_submodule(name), *weights[f"{name}.weight"].shape[:2])
    refuse_other_shapes(network, weights)
    if card.neurons is not None:
        set_neurons(network, card.neurons)
    missing, unexpected = network.load_state_dict(weights, strict=False)
    if missing or unexpected:
        cause = f"lacks {missing[0]}" if missing else f"has {unexpected[0]}, unlike the network"
        raise InputError(f"it {cause}; build the network as it was saved")
    return network


def unfilled_network(card: Card) -> nn.Module | None:
    """The network's outline, if it is one of ours."""
    return outline(card.network) if is_ours(card.network.get("name")) else None


def refuse_other_shapes(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Raise before any weight is copied, so that a user's instance stays as it was."""
    for name, own in network.named_parameters():
        if name not in weights:
            raise InputError(f"it lacks {name}; build the network as it was saved")
        if not nn.parameter.is_lazy(own) and own.shape != weights[name].shape:
            raise InputError(
                f"its {name} is {list(weights[name].shape)}, and the network's is "
                f"{list(own.shape)}; build the network as it was saved"
            )


def _built(card: Card, weights: Mapping[str, Tensor], architecture: Any) -> nn.Module:
    name = card.network.get("name")
    if isinstance(architecture, nn.Module):
        network = not_compiled(architecture)
        return network.network if isinstance(network, TrainedModel) else network
    if architecture:
        options = {key: option for key, option in card.network.items() if key != "name"}
        options = options or {"num_classes": len(card.classes)}
        return made_by(architecture, "your function", options_taken(architecture, options))
    if (unfilled := unfilled_network(card)) is not None:  # before memory is claimed for it
        refuse_other_shapes(unfilled, weights)
    elif not is_registered(name):
        raise InputError(
            f"its network is your own{f' {name}' if name else ''}, and a file holds no code; pass "
            "crest.load an instance as model=, or a command --model module:function"
        )
    return create_model(**card.network)
