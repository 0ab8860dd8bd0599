"""The paper's Table 6: MESTOR's channels, and a plain histogram of OFF and ON events."""

import sys

from benchmarks.paper.runs import BACKBONES, main

INPUTS = {
    "ST alone": {"mestor.channels": ["ST"]},
    "S and T": {"mestor.channels": ["S", "T"]},
    "MESTOR": {},
    "Histogram": {"mestor.channels": [], "mestor.polarity_bins": 1},
}
# Accuracy and firing rate of each backbone, in per cent.
PAPER = {
    "ST alone": ((87.3, 16.4), (87.1, 15.1), (85.9, 18.7)),
    "S and T": ((93.8, 18.5), (93.7, 15.4), (92.2, 19.9)),
    "MESTOR": ((94.9, 16.5), (95.2, 14.6), (94.0, 17.6)),
}


def plan(full):
    return {
        (kind, title): {"model.name": name} | changes
        for title, name in BACKBONES.items()
        for kind, changes in INPUTS.items()
    }


def tables(results):
    def table(key, column):
        rows = [{"Input": kind} for kind in INPUTS]
        for row, kind in zip(rows, INPUTS, strict=True):
            for index, title in enumerate(BACKBONES):
                beside = f" [{PAPER[kind][index][column]}]" if kind in PAPER else ""
                row[title] = f"{100 * results[kind, title][key]:.1f}{beside}"
        return rows

    return {"accuracy": table("accuracy", 0), "firing": table("firing_rate", 1)}


if __name__ == "__main__":
    main(sys.modules[__name__])
