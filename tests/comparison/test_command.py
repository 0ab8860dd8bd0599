"""The command, its files, and stopping and going on."""

import csv
import json
import shutil

import pytest
from matplotlib.image import imread

from crest_plugin.comparison import runs
from crest_plugin.comparison.clock import Clock
from crest_plugin.comparison.report import FILES
from crest_plugin.datasets import ClassFolders
from crest_plugin.training.history import DivergenceError
from tests.comparison.quick import TEST, TRAIN, compared, untimed
from tests.workflows import toys
from tests.workflows.test_labelled_folders import in_order, write
from tests.workflows.toys import refusal

SMALL = ["model.widths=[8, 8]", "mestor.output_size=16", "epochs=2", "batch_size=16"]


@pytest.fixture
def command(crest_command, toy_ncars, tmp_path):
    def run(*options, data=toy_ncars, settings=(), **arguments):
        changes = [part for setting in (*SMALL, *settings) for part in ("--set", setting)]
        places = ("--data", data, "--out", tmp_path / "out")
        budget = ("--seeds", 1, "--trials", 1)
        return crest_command(
            "compare", "ncars-quick", *places, *changes, *budget, *options, **arguments
        )

    return run


def test_json_has_each_neuron_with_the_keys_of_eval(command, crest_command, toy_ncars, tmp_path):
    results = json.loads(command("--json"))
    assert "4 runs will take about" in crest_command.errors
    assert list(results) == ["fsn", "lif"]
    assert results == json.loads((tmp_path / "out/results.json").read_text())
    tested = [path.parent for path in (tmp_path / "out/runs").glob("lif-*/test-*.json")]
    scores = json.loads(crest_command("eval", *tested, "--data", toy_ncars, "--spiking", "--json"))
    assert {key: results["lif"][key] for key in scores} == scores
    assert results["lif"]["train_seconds"] == results["lif"]["curve"][-1][0] > 0

    assert "Energy (µJ)" in command("--neurons", " LIF, ilif,")
    assert ": tested" in crest_command.errors
    assert "\nlif," not in crest_command.errors  # whose runs are kept
    assert "differs in recipe" in command(settings=["epochs=1"], fails=True)
    assert "ilif" in (tmp_path / "out/results.md").read_text()
    command("--overwrite", "--neurons", "fsn", settings=["epochs=1"])
    assert "ilif" not in (tmp_path / "out/results.md").read_text()


def test_a_folder_of_classes_gives_up_a_fifth_for_the_test(command, toy_ncars, tmp_path):
    folder = toy_ncars / "n-cars_train"
    output = command("--neurons", "fsn", "--dataset", "folder", data=folder)
    assert "16 test samples held out from the folder" in output
    assert "ALSO GIVEN FOR TRAINING" not in output
    whole = ClassFolders(folder)
    part = whole.part([41, 3])
    assert (part.targets, len(whole)) == ([1, 0], 80)
    assert part[0][0].tolist() == whole[41][0].tolist()


def test_labelled_events_without_a_test_split_give_up_a_fifth_too(tmp_path):
    for index, sample in enumerate(toys.specks(10)):
        events, labels = in_order(sample)
        write(tmp_path / "train" / f"{index}.npz", events, label=labels)
    options = {"neurons": ["fsn"], "data": {"time_unit": "us"}}
    figures = compared("perceptron", tmp_path, None, None, **options)["fsn"]
    assert (figures["split"], figures["samples"]) == ("test", 2)


def test_test_recordings_that_are_trained_on_are_refused_first(command, toy_ncars, tmp_path):
    shutil.copytree(toy_ncars / "n-cars_train", toy_ncars / "n-cars_test", dirs_exist_ok=True)
    assert "no test" in command(fails=True)
    assert not (tmp_path / "out/runs").exists()
    assert "ALSO GIVEN FOR TRAINING" in str(compared(test=TRAIN, neurons=["fsn"]))


def test_test_recordings_that_are_validated_on_are_refused_or_told(command, toy_ncars):
    shutil.copytree(toy_ncars / "n-cars_test", toy_ncars / "n-cars_val")
    assert "tuning would see them" in command("--dataset", "folder", fails=True)
    assert "ALSO GIVEN FOR VALIDATION" in str(compared(validation=TEST, neurons=["fsn"]))
    assert "ALSO GIVEN" not in str(compared(validation=toys.bars(9, 2), neurons=["fsn"]))


def test_a_class_that_only_the_test_has_is_refused_first(command, toy_ncars, tmp_path):
    (toy_ncars / "n-cars_test/cars").rename(toy_ncars / "n-cars_test/vans")
    assert "the class 'vans'" in command("--dataset", "folder", fails=True)
    assert not (tmp_path / "out/runs").exists()


def test_the_command_takes_a_users_function(crest_command, toy_ncars, tmp_path, monkeypatch):
    monkeypatch.setattr("crest_plugin.tasks.networks._REGISTERED", {})
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "compared_network.py").write_text(
        "from torch import nn\n"
        "print('importing')\n"
        "def build(neuron):\n"
        "    print('building')\n"
        "    return nn.Sequential(nn.Flatten(), nn.LazyLinear(7), neuron(), nn.Linear(7, 2))\n"
    )
    (recipe := tmp_path / "mine.toml").write_text(
        'dataset = "ncars"\nepochs = 1\n[mestor]\noutput_size = 8'
    )
    options = (
        "--model",
        "compared_network:build",
        "--set",
        "model.steps=3",
        "--trials",
        0,
        "--json",
    )
    places = ("--data", toy_ncars, "--out", tmp_path / "out", "--seeds", 1)
    results = json.loads(crest_command("compare", recipe, *places, *options))
    assert results["lif"]["neurons_mj"] == pytest.approx(7 * 3 * 4.6e-9)


def test_a_stopped_comparison_goes_on_to_the_same_figures(tmp_path, monkeypatch):
    arguments = {"neurons": ["fsn"], "trials": 5, "trial_epochs": 1, "epochs": 3}
    expected, epochs, start = compared(**arguments)["fsn"], [], Clock.on_train_epoch_start

    def counted(clock, *given):
        epochs.append(type(clock))
        if epochs.count(Clock) == 8:  # the final run's last
            raise MemoryError
        start(clock, *given)

    monkeypatch.setattr(Clock, "on_train_epoch_start", counted)
    with pytest.raises(MemoryError):
        compared(out=tmp_path, **arguments)
    next(tmp_path.glob("runs/*/training.json")).write_text('{"cur')
    epochs.append(Clock)
    resumed = compared(out=tmp_path, **arguments)["fsn"]
    assert epochs.count(Clock) == 9 + 2  # the damaged trial, and the last epoch
    assert untimed(resumed) == untimed(expected)
    assert len(resumed["curve"]) == 3


def test_a_seed_that_diverges_is_left_out_and_told(monkeypatch):
    fitted = runs.Plan.fitted

    def diverging(plan, run, *others):
        if run.seed == 1:
            raise DivergenceError("not finite")
        return fitted(plan, run, *others)

    monkeypatch.setattr(runs.Plan, "fitted", diverging)
    comparison = compared(neurons=["fsn"], seeds=2)
    assert len(comparison["fsn"]["seed_scores"]) == 1
    assert "diverged: 1 seed" in str(comparison)


def test_a_side_that_diverges_with_its_first_settings_is_still_tuned(monkeypatch):
    opening = [{"learning_rate": 1e30}, {"learning_rate": 0.02}]
    monkeypatch.setattr("crest_plugin.comparison.tuning._opening", lambda _: opening)
    figures = compared(neurons=["relu"], learning_rate=1e30, trials=2)["relu"]
    assert figures["trials"][0]["score"] is None
    assert figures["settings"] == opening[1]


def test_a_sides_own_tau_comes_before_the_recipes_decay():
    network = {"name": "convnet", "widths": [4], "decay": 0.9}
    sides = {"usual": "lif", "brief": {"neuron": "lif", "model": {"tau": 3}}}
    results = compared(network, transform=toys.to_frame(), neurons=sides, epochs=1).results
    assert [own["settings"]["tau"] for own in results.values()] == pytest.approx([10, 3])


def test_labels_stay_text_in_every_file(tmp_path):
    label = r"=1+1|<b>_50% \input{x} $\nonsense$"
    comparison = compared(neurons={"plain": "fsn", label: "lif"}, out=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {*FILES, "runs", "comparison.json"}
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["side"] for row in rows] == ["plain", f"'{label}"]
    assert float(rows[1]["energy_mj"]) == comparison[label]["energy_mj"]
    latex, markdown = ((tmp_path / f"results.{e}").read_text("utf-8") for e in ("tex", "md"))
    assert r"=1+1$|$$<$b$>$\_50\% \textbackslash{}input\{x\}" in latex
    assert latex.isascii()
    assert r"\begin{tabular}{lrr}" in latex
    assert r"| =1+1\|\<b\>\_50% \\input{x}" in markdown
    assert imread(tmp_path / "energy.png").std() > 0
    low, high = comparison.plot_energy().axes[0].get_xlim()
    assert high / low > 2.99
    (line, *_) = comparison.plot_time().axes[0].lines
    assert line.get_xdata().tolist() == [seconds for seconds, _ in comparison["plain"]["curve"]]


def test_someone_elses_results_are_not_replaced(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="csv exists"):
        compared(out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"neurons": ["fsn", "izhikevich"]}, "not 'izhikevich'"),
        ({"neurons": []}, "1 to 100 sides"),
        ({"neurons": ["fsn-memory"]}, "frames with time"),
        ({"neurons": {"a": {"seed": 4}}}, "which all sides share"),
        ({"neurons": {"a": {"epocs": 4}}}, "no such key"),
        ({"neurons": {"a": {"neuron": "lif", "model": {"alpha": 2}}}}, "has no alpha"),
        ({"neurons": {"a": {"model": {"decay": 0.5}}}}, "has no decay"),
        ({"neurons": {"a": {"neuron": "lif", "model": {"learn_alpha": True}}}}, "no learn_alpha"),
        ({"neurons": {"a": {"model": "densenet"}}}, "must be a dict"),
        ({"neurons": {"a": {"compile": True}}}, "which all sides share"),
        ({"model": {"name": "convnet", "decay": 1}}, "below 1"),
        ({"model": {"name": "convnet", "tau": "long"}}, "tau must be"),
        ({"seeds": 0}, "seeds must be"),
        ({"trials": 10**6}, "trials must be"),
        ({"baseline": "relu"}, "baseline must be one of 'fsn', 'lif'"),
        ({"validation_share": 0}, "chooses on validation data"),
        ({"train": TRAIN[:3]}, "at least three samples"),
        ({"test": None}, "give test data"),
        ({"test": []}, "no samples"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_run(arguments, cause, tmp_path):
    assert cause in refusal(compared, out=tmp_path, **arguments)
    assert not (tmp_path / "runs").exists()
