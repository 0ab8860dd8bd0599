"""Each side's search for its settings."""

import math

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from crest_plugin.comparison.plan import Choice

# Trials that are asked for at once. It does not follow the devices, so that results do not either.
ROUND = 2
_RATE_RANGE, _RATE_STEP = 10, 3  # times the recipe's
_RANGES = {"alpha": (1, 8), "half_width": (0.25, 3), "tau": (1.2, 30), "threshold": (0.25, 2)}


class Search:
    """Tries a few choices around ``first``, and then what Optuna's TPE suggests.

    The suggestions follow from the scores alone, so a restart asks for the same trials.
    """

    def __init__(self, first: Choice) -> None:
        rate = first["learning_rate"]
        ranges = _RANGES | {"learning_rate": (rate / _RATE_RANGE, rate * _RATE_RANGE)}
        opening = _opening(first)
        self._space: dict[str, BaseDistribution] = {}
        for name in first:
            reach = [*ranges[name], *(choice[name] for choice in opening)]
            self._space[name] = FloatDistribution(min(reach), max(reach), log=True)
        sampler = optuna.samplers.TPESampler(n_startup_trials=ROUND, seed=0)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=sampler, direction="maximize")
        optuna.logging.set_verbosity(verbosity)
        for choice in opening:
            self._study.enqueue_trial(choice)
        self._open: list[optuna.Trial] = []
        self.first = first
        self.trials: list[tuple[Choice, float | None]] = []

    def ask(self, count: int) -> list[Choice]:
        """The next trials' settings."""
        self._open = [self._study.ask(self._space) for _ in range(count)]
        return [self._choice(trial) for trial in self._open]

    def tell(self, scores: list[float | None]) -> None:
        """The validation scores of what was last asked for. None is a run that diverged."""
        for trial, score in zip(self._open, scores, strict=True):
            self._study.tell(trial, -math.inf if score is None else score)
            self.trials.append((self._choice(trial), score))

    @property
    def best(self) -> Choice:
        """The earliest of the best trials, or ``first`` if none has a score."""
        scored = [trial for trial in self.trials if trial[1] is not None]
        return max(scored, key=lambda trial: trial[1] or 0)[0] if scored else self.first

    def _choice(self, trial: optuna.Trial) -> Choice:
        if trial.number == 0:
            return self.first
        return {name: float(f"{trial.params[name]:.3g}") for name in self.first}  # as it is shown


def _opening(first: Choice) -> list[Choice]:
    """Two learning rates, each also with half the threshold. TPE learns little from so few."""
    faster = first | {"learning_rate": first["learning_rate"] * _RATE_STEP}
    halved = {name: first[name] / 2 for name in ("alpha", "threshold") if name in first}
    if not halved:
        return [first, faster, first | {"learning_rate": first["learning_rate"] / _RATE_STEP}]
    return [first, faster, first | halved, faster | halved]
