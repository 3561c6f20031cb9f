"""The paper's Figures 6 to 10. Estimates are [pulses, 5] arrays, by the network's name."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from benchmarks.references import PAPER_HIGH, PAPER_LOW, PAPER_TIME_S
from cellpulse_host.pulse.scores import mape_percent, rmse

LABELS = ("R0 (Ω)", "R1 (Ω)", "Q1", "alpha", "W")


def _against_truth(rows, truth):
    """A row of five panels for each title, with a colour for each of its sets of estimates."""
    figure = Figure(figsize=(12, 2.1 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), 5, sharex="col", sharey="col")
    for panels, (title, sets) in zip(grid, rows.items(), strict=True):
        panels[0].set_ylabel(f"{title}\nestimate")
        for k, axes in enumerate(panels):
            for label, found in sets.items():
                axes.plot(truth[:, k], found[:, k], ".", markersize=2, label=label)
            ends = np.array([PAPER_LOW[k], PAPER_HIGH[k]])
            axes.plot(ends, ends, "k", linewidth=0.6)
            axes.set_ylim(ends + [-0.1, 0.1] * np.diff(ends))
        panels[0].legend(fontsize="x-small", markerscale=4, loc="upper left")
    for axes, label in zip(grid[-1], LABELS, strict=True):
        axes.set_xlabel(f"True {label}")
        axes.locator_params("x", nbins=3)
    return figure


def scatter(networks, truth):
    rows = {}
    for name, found in networks.items():
        rows.setdefault(name.split()[0], {})[name.split()[-1]] = found
    return _against_truth(rows, truth)


def noise(estimates, truth):
    """`estimates` is by name and share of noise."""
    rows = {}
    for (name, share), found in sorted(estimates.items(), key=lambda item: -item[0][1]):
        rows.setdefault(name, {})[f"{100 * share:g} % noise"] = found
    return _against_truth(rows, truth)


def box(networks, truth):
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    for k, axes in enumerate(figure.subplots(1, 5, sharey=True)):
        errors = [100 * (found[:, k] / truth[:, k] - 1) for found in networks.values()]
        axes.boxplot(errors, orientation="horizontal", flierprops={"markersize": 1})
        axes.set(title=LABELS[k].split()[0], xlabel="Error (%)")
        axes.set_yticks(np.arange(len(networks)) + 1, networks)
        axes.yaxis.set_inverted(True)
        axes.grid(alpha=0.25)
    return figure


def heat_map(networks, truth):
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    measures = {"RMSE, in the parameter's unit": rmse, "MAPE (%)": mape_percent}
    for axes, (title, measure) in zip(figure.subplots(1, 2), measures.items(), strict=True):
        table = np.array([measure(found, truth) for found in networks.values()])
        shades = table / table.max(0)  # each column by itself, since their units differ
        axes.imshow(shades, aspect="auto", cmap="YlOrRd", norm=LogNorm(vmax=10))
        for (row, column), value in np.ndenumerate(table):
            axes.text(column, row, f"{value:.2g}", ha="center", va="center")
        axes.set_xticks(range(5), LABELS)
        axes.set_yticks(range(len(networks)), networks)
        axes.set_title(title)
    return figure


def voltage(rebuilt_v, truth_v):
    """The first three test pulses, rebuilt from what the improved networks found."""
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    shown = {name: each for name, each in rebuilt_v.items() if "plain" not in name}
    grid = figure.subplots(2, 3, sharex=True, sharey="row")
    for pulse, (upper, lower) in enumerate(grid.T):
        upper.plot(PAPER_TIME_S, 1e3 * truth_v[pulse], color="silver", linewidth=5, label="true")
        for name, each in shown.items():
            upper.plot(PAPER_TIME_S, 1e3 * each[pulse], linewidth=1, label=name)
            lower.plot(PAPER_TIME_S, 1e6 * (each[pulse] - truth_v[pulse]), linewidth=1)
        lower.set_xlabel("Time (s)")
    grid[0, 0].set_ylabel("Overpotential (mV)")
    grid[1, 0].set_ylabel("Error (µV)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7)
    return figure
