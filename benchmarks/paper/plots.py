"""The docs' plots, from the saved results."""

from matplotlib.figure import Figure

from benchmarks.harness import saved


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


PLOTS = {"steps.png": steps}
