"""The docs' plots, from the saved results."""

from matplotlib.figure import Figure

from benchmarks.harness import saved


def training_time():
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for rule, points in saved("training_time")["series"].items():
        seconds, accuracy = zip(*points, strict=True)
        style = {"marker": "o", "markersize": 4} if len(points) > 1 else {"marker": "x"}
        axes.plot(seconds, [100 * share for share in accuracy], label=rule, **style)
    axes.set(xscale="log", xlabel="Training time (s)", ylabel="Validation accuracy (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def gradients():
    networks = saved("table5")["series"]
    figure = Figure(figsize=(9.5, 5.5), layout="constrained")
    grid = figure.subplots(2, len(networks), sharex="col", sharey="row", squeeze=False)
    for column, (network, rules) in zip(grid.T, networks.items(), strict=True):
        for axes, when in zip(column, ("before", "after"), strict=True):
            for rule, norms in rules.items():
                axes.semilogy(norms[when], label=rule, linewidth=0.9)
            axes.set_title(f"{network}, {when} training", size=10)
    figure.supxlabel("Convolution, from input to output", size=10)
    figure.supylabel("Norm of the weights' gradient", size=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def steps():
    rows = saved("steps")["tables"]["sweep"]
    figure = Figure(figsize=(5.5, 3.3), layout="constrained")
    axes = figure.subplots()
    points = [(row["Energy (mJ)"], row["Accuracy (%)"]) for row in rows]
    axes.plot(*zip(*points, strict=True), marker="o")
    for row, point in zip(rows, points, strict=True):
        axes.annotate(f"K = {row['K']}", point, (4, -11), textcoords="offset points", size=8)
    axes.set(xlabel="Energy a sample (mJ)", ylabel="Test accuracy (%)")
    axes.margins(0.12)
    return figure


PLOTS = {"training-time.png": training_time, "gradients.png": gradients, "steps.png": steps}
