"""K against accuracy and energy on CSPDarknet-tiny, as the paper's Fig. 5a has it for detection."""

import sys

from benchmarks.paper.runs import main


def plan(full):
    return {k: {"model.name": "cspdarknet-tiny", "model.steps": k} for k in (1, 2, 3, 4, 5, 6, 8)}


def tables(results):
    rows = [
        {
            "K": k,
            "Accuracy (%)": 100 * run["accuracy"],
            "Firing rate (%)": 100 * run["firing_rate"],
            "Energy (mJ)": run["energy_mj"],
        }
        for k, run in results.items()
    ]
    return {"sweep": rows}


if __name__ == "__main__":
    main(sys.modules[__name__])
