"""The result of ``crest.profile``."""

import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crest_plugin.energy.tally import Tally
from crest_plugin.files import atomic_path
from crest_plugin.text_table import Tabular, TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADER = "Layer Type Firing Saturated Dead Agree ACs MACs Other Updates µJ".split()


@dataclass(frozen=True)
class Work:
    """Operations and energy, per sample."""

    accumulates: float  # caused by spikes at synapses
    macs: float  # at synapses that were not fed spikes
    other_additions: float  # dense work elsewhere, such as pooling
    other_multiplications: float
    neuron_updates: float  # K for an FSN's spikes, and one for each update of a potential
    energy_mj: float  # all of the above
    paper_energy_mj: float  # the paper's Eq. 24-26

    @staticmethod
    def per_sample(tallies: list[Tally], samples: int) -> dict[str, float]:
        """This class's fields, from the sum of ``tallies``."""

        def total(*names: str) -> float:
            return sum(getattr(tally, name) for tally in tallies for name in names) / samples

        copied = "accumulates macs other_additions other_multiplications paper_energy_mj".split()
        return {
            **{name: total(name) for name in copied},
            "neuron_updates": total("fsn_updates", "lif_updates"),
            "energy_mj": sum(t.synapses_mj() + t.neurons_mj() for t in tallies) / samples,
        }

    def _cells(self) -> list[str]:
        other = self.other_additions + self.other_multiplications
        counts = (self.accumulates, self.macs, other, self.neuron_updates)
        return [*(f"{n:,.0f}" if n else "" for n in counts), f"{self.energy_mj * 1e3:,.3f}"]


@dataclass(frozen=True)
class LayerProfile(Work):
    """One module. Shares are fractions, and None where they do not apply."""

    name: str
    type: str
    firing_rate: float | None  # spikes per neuron and step; for a ReLU, the share above zero
    saturated: float | None  # outputs at the highest level
    dead: float | None  # neurons that fired for no sample
    agreement: float | None  # outputs equal in one pass and on spikes


@dataclass(frozen=True, repr=False)
class Profile(Tabular, Work):
    """Totals per sample, and ``layers`` in the order that they first ran. Prints as a table."""

    samples: int
    firing_rate: float | None  # over all spiking neurons
    layers: list[LayerProfile]
    # These three sum to energy_mj.
    first_layer_mj: float  # the first synaptic layer, and the neurons that code its input
    other_synapses_mj: float  # with dense work such as pooling
    neurons_mj: float  # the updates of all other neurons
    spikes: float  # of those other neurons

    def table(self) -> TextTable:
        rows = [_HEADER]
        for layer in self.layers:
            shares = (layer.firing_rate, layer.saturated, layer.dead, layer.agreement)
            name = layer.name or "(model)"
            rows.append([name, layer.type, *map(_percent, shares), *layer._cells()])
        rows.append(["Total", "", _percent(self.firing_rate), "", "", "", *self._cells()])
        notes = [
            f"Per sample, over {self.samples:,} samples. Estimated from operation counts:",
            f"{self.energy_mj:.4g} mJ for all operations above, "
            f"{self.paper_energy_mj:.4g} mJ by the paper's Eq. 24-26.",
            f"First layer with input coding {self.first_layer_mj * 1e3:,.3f} µJ, "
            f"other synapses {self.other_synapses_mj * 1e3:,.3f} µJ, "
            f"neurons {self.neurons_mj * 1e3:,.3f} µJ.",
            f"{self.spikes:,.0f} spikes after the first layer.",
        ]
        return TextTable(rows, notes, left=2)

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain values."""
        return asdict(self)

    def to_json(self) -> str:
        """The whole report as one JSON object."""
        return json.dumps(self.to_dict(), indent=1)

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Each layer's energy and firing rate as bars, saved to ``path`` if one is given."""
        from crest_plugin.energy.plot import draw

        figure = draw(self.layers)
        if path is not None:
            with atomic_path(Path(path)) as draft:
                figure.savefig(draft, format=draft.suffix[1:] or "png")
        return figure


def _percent(share: float | None) -> str:
    if share is None:
        return ""
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
