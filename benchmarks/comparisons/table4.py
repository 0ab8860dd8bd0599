"""The paper's Table 4, on composed street scenes."""

from benchmarks.comparisons.common import columns, compared, saved_as
from benchmarks.harness import real_data

HISTOGRAM = {"mestor": {"channels": [], "polarity_bins": 1}}
CIOU = {"loss": {"a": 0, "b": 1}}
SIDES = {
    "FSN, ST-IoU": {},
    "FSN, CIoU": CIOU,
    "FSN, ST-IoU detached": {"loss": {"detach_density": True}},
    "FSN, histogram, CIoU": HISTOGRAM | CIOU,
    "FSN-BP, histogram, CIoU": {"neuron": "fsn-bp"} | HISTOGRAM | CIOU,
    "LIF, ST-IoU": {"neuron": "lif"},
}
# mAP and firing rate on Gen1, in per cent.
PAPER = {
    "FSN, ST-IoU": "36.0, 16.7",
    "FSN, CIoU": "35.8, 17.3",
    "FSN, histogram, CIoU": "27.9, 18.5",
    "FSN-BP, histogram, CIoU": "26.9, 18.4",
}

if __name__ == "__main__":
    # No time is reported, and compiling this network for each side would take longer than it saves.
    arguments = {"recipe": "composed", "trial_epochs": 2, "compile": False}
    data = real_data() / "n-cars"
    comparison = compared("table4", None, data, None, SIDES, baseline="FSN, ST-IoU", **arguments)
    rows = columns(comparison, "mAP", "Against", "Energy")
    for row in rows:
        row["Firing rate (%)"] = 100 * comparison[row["Side"]]["firing_rate"]
        row["Paper's mAP and rate"] = PAPER.get(row["Side"], "")
    saved_as("table4", comparison, sides=rows)
