"""The course of a comparison: rehearse, tune, train with each seed, and only then test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from crest_plugin.comparison import runs
from crest_plugin.comparison.plan import Choice, Plan, Run
from crest_plugin.comparison.planning import contents_of, validates_on
from crest_plugin.comparison.progress import Progress
from crest_plugin.comparison.rehearsal import rehearse
from crest_plugin.comparison.sides import Side
from crest_plugin.comparison.tuning import ROUND, Search
from crest_plugin.comparison.workers import Figures, Job, Workers
from crest_plugin.errors import InputError
from crest_plugin.workflows.scored_samples import samples_to_score

_WORTH_COMPILING = 60  # seconds of an eager run; compiling takes about half as long
_LEAST_GAIN = 1.05  # of a compiled step, or it may be noise
_TRIAL_SEED = 2**20  # no final run has it, so none was picked for its luck
_OPENING_SECONDS = 1.0  # of a run's data and files
_SPIKING_PASSES = 8  # what counting a pass on real spikes costs, in ordinary passes


@dataclass
class Outcome:
    """All that was measured of one side. The lists are by seed, without runs that diverged."""

    side: Side
    search: Search
    eager: Figures = field(default_factory=dict)
    compiled: Figures | None = None  # if that is the faster
    has_tried_compiling: bool = False
    runs: list[Run] = field(default_factory=list)
    trainings: list[Figures] = field(default_factory=list)
    tests: list[Figures] = field(default_factory=list)
    inference_ms: float = 0.0


class Stages:
    """``trial_epochs`` is the length of a trial, if not the recipe's."""

    def __init__(
        self,
        workers: Workers,
        progress: Progress,
        sides: Sequence[Side],
        seeds: int,
        trials: int,
        trial_epochs: int | None,
    ) -> None:
        self.workers, self.progress, self.plan = workers, progress, workers.plan
        self.seeds, self.trials, self.trial_epochs = seeds, trials, trial_epochs
        self.validates_on_test = False
        self.outcomes = {s.label: Outcome(s, Search(self.plan.first_choice(s))) for s in sides}

    def run(self) -> list[Outcome]:
        """Each side's outcome. What an earlier call has finished is not done again."""
        self._rehearse()
        for start in range(0, self.trials, ROUND):
            self._tune(min(ROUND, self.trials - start))
        self._train()
        self._test()
        return list(self.outcomes.values())

    def _rehearse(self) -> None:
        outcomes = list(self.outcomes.values())
        self.progress.say("Timing a few steps of each side.")
        jobs = [Job(rehearse, Run(o.side, o.search.first), "rehearsal") for o in outcomes]
        for outcome, figures in zip(outcomes, self._figures(jobs), strict=True):
            outcome.eager = figures
        self._forecast(f"{len(outcomes) * (self.trials + self.seeds)} runs will take")
        jobs = [
            job._replace(run=job.run._replace(compiled=True))
            for job in jobs
            if self._tries_compiling(job.run)
        ]
        if jobs:
            self.progress.say("Trying torch.compile.")
        for job, figures in zip(jobs, self._figures(jobs), strict=True):
            outcome = self.outcomes[job.run.side.label]
            outcome.has_tried_compiling = True
            if "failure" in figures:
                self.progress.say(f"{outcome.side.label} stays eager: {figures['failure']}")
            elif figures["step_seconds"] * _LEAST_GAIN < outcome.eager["step_seconds"]:
                outcome.compiled = figures
        if any(outcome.compiled for outcome in outcomes):
            self._forecast("With that, they will take")

    def _tries_compiling(self, run: Run) -> bool:
        """Where runs are long, unless the recipe says."""
        if "compile" in self.plan.recipe.model_fields_set:
            return self.plan.recipe.compile
        return self._training_seconds(run) > _WORTH_COMPILING

    def _forecast(self, words: str) -> None:
        seconds = 0.0
        for outcome in self.outcomes.values():
            final = self._final(outcome, 0)
            seconds += self.trials * self._run_seconds(self._trial(outcome, outcome.search.first))
            seconds += self.seeds * (self._run_seconds(final) + self._test_seconds(final))
        self.progress.expect(seconds)
        self.progress.say(f"{words} {self.progress.time_left()}, less any that are finished.")

    def _tune(self, count: int) -> None:
        outcomes = self.outcomes.values()
        asked = [self._trial(o, choice) for o in outcomes for choice in o.search.ask(count)]
        trainings = iter(self._trainings(asked, "trial"))
        for outcome in outcomes:
            curves = [next(trainings)["curve"] for _ in range(count)]
            outcome.search.tell([curve[-1][1] if curve else None for curve in curves])

    def _train(self) -> None:
        finals = [
            self._final(o, seed) for seed in range(self.seeds) for o in self.outcomes.values()
        ]
        for run, training in zip(finals, self._trainings(finals, "final run"), strict=True):
            if training["curve"]:
                self.outcomes[run.side.label].runs.append(run)
                self.outcomes[run.side.label].trainings.append(training)
        for label, outcome in self.outcomes.items():
            if not outcome.runs:
                raise InputError(
                    f"{label} diverged with every seed; lower learning_rate, or leave that side out"
                )

    def _test(self) -> None:
        outcomes = list(self.outcomes.values())
        jobs = [self._job(runs.time_inference, o.runs[0], "inference") for o in outcomes]
        for outcome, figures in zip(outcomes, self._figures(jobs), strict=True):
            outcome.inference_ms = figures["inference_ms"]
        preparation, model = self.plan.prepared(outcomes[0].runs[0])
        _, subset = samples_to_score(model, self.plan.splits.test, "test", {})
        self.validates_on_test = validates_on(subset.dataset, preparation, model)
        name = f"test-{contents_of(subset.dataset)}"
        jobs = [self._job(runs.score, run, name) for o in outcomes for run in o.runs]
        tests = self._figures(jobs, self._test_seconds, lambda job: f"{_named(job.run)}: tested")
        for job, figures in zip(jobs, tests, strict=True):
            self.outcomes[job.run.side.label].tests.append(figures)

    def _trainings(self, asked: list[Run], purpose: str) -> list[Figures]:
        """Each run's figures. The curve of a side that converts is the one point after that."""

        def line(job: Job) -> str:
            curve = (job.kept(self.plan) or {})["curve"]
            result = f"{curve[-1][1]:.3f} on validation data" if curve else "diverged"
            settings = ", ".join(f"{name} {value:.3g}" for name, value in job.run.choice.items())
            return f"{job.run.side.label}, {purpose} with {settings}: {result}"

        jobs = [Job(runs.train, run, "training") for run in asked]
        trainings = self._figures(jobs, self._run_seconds, line)
        pairs = [
            p for p in zip(asked, trainings, strict=True) if p[0].side.converts and p[1]["curve"]
        ]
        jobs = [self._job(runs.validate_converted, run, "validation") for run, _ in pairs]
        for (_, training), converted in zip(pairs, self._figures(jobs), strict=True):
            seconds = training["curve"][-1][0] + converted["seconds"]
            training["curve"] = [[seconds, converted["score"]]]
        return trainings

    def _figures(
        self,
        jobs: list[Job],
        seconds: Callable[[Run], float] = lambda _: 0.0,
        line: Callable[[Job], str] | None = None,
    ) -> list[Figures]:
        """Of each job. The longest go first, so that the devices end together."""
        waiting = {job.path(self.plan): job for job in jobs if job.kept(self.plan) is None}.values()
        self.progress.skip(sum(seconds(j.run) for j in jobs) - sum(seconds(j.run) for j in waiting))
        for job in self.workers.finished(sorted(waiting, key=lambda job: -seconds(job.run))):
            if line:
                self.progress.advance(seconds(job.run), line(job))
        return [job.kept(self.plan) or {} for job in jobs]

    def _job(self, work: Callable[[Plan, Run], Figures], run: Run, name: str) -> Job:
        """A side that converts shares its runs with ReLU's, and must not share their figures."""
        return Job(work, run, f"converted-{name}" if run.side.converts else name)

    def _trial(self, outcome: Outcome, choice: Choice) -> Run:
        """Compiled only if that repays itself, since other settings compile anew."""
        eager = Run(outcome.side, choice, _TRIAL_SEED, self.trial_epochs)
        options = [eager, eager._replace(compiled=True)] if outcome.compiled else [eager]
        return min(options, key=self._run_seconds)

    def _final(self, outcome: Outcome, seed: int) -> Run:
        return Run(outcome.side, outcome.search.best, seed, compiled=bool(outcome.compiled))

    def _rehearsal(self, run: Run) -> Figures:
        outcome = self.outcomes[run.side.label]
        return outcome.compiled if run.compiled and outcome.compiled else outcome.eager

    def _training_seconds(self, run: Run) -> float:
        figures = self._rehearsal(run)
        return (
            self.plan.recipe_of(run).epochs * figures["steps_per_epoch"] * figures["step_seconds"]
        )

    def _run_seconds(self, run: Run) -> float:
        figures = self._rehearsal(run)
        validations = self.plan.recipe_of(run).epochs * figures["validation_seconds"]
        start = figures["start_seconds"] if run.compiled else 0
        return _OPENING_SECONDS + start + self._training_seconds(run) + validations

    def _test_seconds(self, run: Run) -> float:
        figures = self._rehearsal(run)
        validations = self.plan.test_samples / figures["validation_samples"]
        return _OPENING_SECONDS + _SPIKING_PASSES * validations * figures["validation_seconds"]


def _named(run: Run) -> str:
    return f"{run.side.label}, seed {run.seed}"
