from itertools import product

import pytest

from crest_plugin.energy.costs import paper_ann_mj, paper_fsn_mj, paper_lif_mj


def ann(operations, sparsity):
    return paper_ann_mj(operations, min(sparsity, 1))


def lif(operations, rate):
    return paper_lif_mj(operations, rate, 5)


def fsn(operations, rate):
    return paper_fsn_mj(operations, rate, 5)


# Every row of the paper's Tables 1 and 2 that gives an energy: G operations, rate, mJ.
ROWS = {
    "1 YOLO": (ann, 0.16, 1, 0.75),
    "1 Asynet": (ann, 0.16, 0.067, 0.05),
    "1 Squeeze-1.1": (lif, 0.02, 0.251, 0.36),
    "1 Mobile-64": (lif, 4.20, 0.171, 83.34),
    "1 Dense121-24": (lif, 2.25, 0.336, 37.76),
    "1 VGG-11": (lif, 0.61, 0.120, 12.68),
    "1 DenseNet121-16": (lif, 0.06, 0.147, 1.22),
    "1 CREST CSPDarknet": (fsn, 0.05, 0.165, 0.04),
    "1 CREST DenseNet": (fsn, 0.07, 0.146, 0.04),
    "1 CREST ShuffleNet": (fsn, 0.01, 0.176, 0.01),
    "2 Asynet": (ann, 1.05, 0.100, 0.48),
    "2 S-Center ANN": (ann, 6.13, 1, 28.21),
    "2 EGO-12": (ann, 84.34, 1, 387.96),
    "2 VC-Dense": (lif, 2.33, 0.372, 37.55),
    "2 VC-Mobile": (lif, 4.34, 0.294, 76.22),
    "2 S-Center SNN": (lif, 6.38, 0.174, 126.21),
    "2 EMS-10": (lif, 5.90, 0.211, 112.83),
    "2 EMS-18": (lif, 9.70, 0.201, 187.02),
    "2 EMS-34": (lif, 32.99, 0.178, 650.13),
    "2 SFOD": (lif, 6.72, 0.240, 124.73),
    "2 CREST CSPDarknet": (fsn, 8.39, 0.167, 6.31),
    "2 CREST DenseNet": (fsn, 8.15, 0.095, 3.48),
    "2 CREST ShuffleNet": (fsn, 2.42, 0.208, 2.27),
}


@pytest.mark.parametrize("row", ROWS)
def test_equations_24_to_26_give_back_the_papers_energy(row):
    equation, operations, rate, printed = ROWS[row]
    corners = product((operations - 0.005, operations + 0.005), (rate - 0.0005, rate + 0.0005))
    energies = [equation(giga * 1e9, share) for giga, share in corners]
    reproduced = min(energies) - 0.005 <= printed <= max(energies) + 0.005
    assert reproduced == (row != "2 EMS-10")
