import numpy as np
import pytest
from scipy import stats

from crest_plugin.comparison.intervals import Measured, blocks_of, margin, verdict
from crest_plugin.comparison.summary import _times


def measured(is_right):
    """From ``[seeds, samples]``, by the plain definition."""
    blocks = blocks_of([0] * is_right.shape[1])
    without = [[run[blocks != block].mean() for block in np.unique(blocks)] for run in is_right]
    return Measured(is_right.mean(1), np.array(without), is_right.shape[1])


def simulated(rng, hardness, accuracy, seeds=3, spread=0.02):
    """Runs that share their hard samples, and differ in skill and in luck."""
    luck = np.where(
        rng.random((seeds, len(hardness))) < 0.3, rng.random((seeds, len(hardness))), hardness
    )
    return measured(luck < rng.normal(accuracy, spread, (seeds, 1)))


def test_with_one_sample_a_block_it_is_students_interval():
    is_right = np.arange(20) % 4 > 0
    _, high = stats.ttest_1samp(is_right.astype(float), 0).confidence_interval()
    assert margin(measured(is_right[None])) == pytest.approx(high - 0.75)


@pytest.mark.parametrize("spread", [0.0, 0.03])
def test_the_interval_holds_the_true_score_and_equal_sides_tie(spread):
    rng, covered, ties = np.random.default_rng(0), [], []
    for _ in range(300):
        hardness = rng.random(400)
        side, twin = (simulated(rng, hardness, 0.8, spread=spread) for _ in range(2))
        covered.append(abs(side.scores.mean() - 0.8) <= margin(side))
        ties.append(verdict(side, twin) == "tie")
    assert 0.92 < np.mean(covered) < 0.995
    assert np.mean(ties) > 0.94


def test_a_real_gap_is_found():
    rng, found = np.random.default_rng(0), []
    for _ in range(50):
        hardness = rng.random(2000)
        better, worse = (simulated(rng, hardness, skill, spread=0.005) for skill in (0.85, 0.8))
        found.append((verdict(better, worse), verdict(worse, better)) == ("better", "worse"))
    assert np.mean(found) > 0.9


def test_one_seed_names_no_winner_and_a_perfect_score_is_not_certain():
    perfect, poor = measured(np.ones((1, 100), bool)), measured(np.arange(100)[None] % 2 == 0)
    assert verdict(perfect, poor) == "unknown"
    assert margin(perfect) == pytest.approx(0.03)


def test_an_equal_mean_reaches_a_score_however_it_was_rounded():
    own, goal = np.mean([0.7, 0.1]), np.mean([0.4, 0.4])
    assert own < goal
    assert _times(np.array([[5, own]]), {"baseline": goal})["seconds_to_baseline_score"] == 5


def test_a_block_holds_neighbours_of_every_class():
    blocks = blocks_of([0] * 40 + [1] * 60)
    assert np.bincount(blocks).tolist() == [5] * 20
    assert np.flatnonzero(blocks == 1).tolist() == [2, 3, 40, 41, 42]
    assert len(set(blocks_of(range(30)))) == 20
