"""The paper's ten networks beside ours: the tables and plots of docs/paper.md.

Every run is kept in the output folder, so the same command resumes, or only reports.
"""

import argparse
import logging
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import paper_plots
from benchmarks import references as paper
from benchmarks.tables import show
from cellpulse import Circuit, fit_pulses, simulate
from cellpulse_host.cli import main as cellpulse
from cellpulse_host.networks.loop import Examples, predict, train
from cellpulse_host.networks.search import tune
from cellpulse_host.pulse.dataset import paper_circuit, sobol_points
from cellpulse_host.pulse.designs import PAPER_NETWORKS, paper_design, plain
from cellpulse_host.pulse.scores import mape_percent, rmse

POOLED_SAMPLES = 50  # at the small size, so that a recurrent layer takes 60 steps, not 3,001
# RMSE and MAPE of its Table 3, and the MAPE of its Table 4.
PUBLISHED = {
    "lstm plain": (4.615, 9.776),
    "lstm improved": (4.563, 9.503),
    "gru plain": (4.626, 9.740),
    "gru improved": (2.639, 3.629),
    "cnn plain": (0.421, 0.430),
    "cnn improved": (0.339, 0.352),
    "cnn-lstm plain": (4.658, 9.772),
    "cnn-lstm improved": (0.268, 0.310),
    "cnn-gru plain": (0.439, 0.562),
    "cnn-gru improved": (0.222, 0.274),
}
PUBLISHED_WITH_NOISE = {
    "cnn improved": (0.354, 0.357, 0.369),
    "cnn-lstm improved": (0.759, 1.900, 3.722),
    "cnn-gru improved": (0.304, 0.379, 0.633),
}


def traces_v(parameters):
    """Overpotentials. A network's alpha may stray beyond 1."""
    circuits = (Circuit(*row[:3], min(row[3], 1.0), row[4]) for row in parameters.tolist())
    return np.array([simulate(each, paper.PAPER_CURRENT_A, paper.PAPER_DT_S) for each in circuits])


def as_inputs(voltages_v, pooled):
    return torch.nn.functional.avg_pool1d(torch.tensor(voltages_v[:, None]).float(), pooled)


def examples(points, pooled):
    parameters = np.array([astuple(paper_circuit(point)) for point in points])
    return Examples(as_inputs(traces_v(parameters), pooled), torch.tensor(parameters).float())


def train_ten(options):
    """Each network as a function from overpotentials to parameters, and what ran."""
    pooled = 1 if options.full_size else POOLED_SAMPLES
    validation_points = np.random.default_rng([options.seed, 2]).random((256, 5))
    data = examples(sobol_points(2048, options.seed), pooled), examples(validation_points, pooled)
    keeping, methods, settings = (options.seed, options.output / "checkpoints"), {}, []
    for name in PAPER_NETWORKS:
        design, recipe = paper_design(name, options.full_size)
        recipe = replace(recipe, epochs=options.epochs or recipe.epochs)
        design, recipe = tune(design, recipe, *data, options.trials, *keeping)
        for form, each in (("plain", plain(recipe)), ("improved", recipe)):
            logging.getLogger("cellpulse").info("%s %s", name, form)
            network = train(design, each, *data, *keeping).network
            methods[f"{name} {form}"] = lambda v, network=network: (
                predict(network, as_inputs(v, pooled)).double().numpy()
            )
        weights = sum(each.numel() for each in network.parameters())
        shown = "channels", "kernels", "hidden", "dense", "activation", "dropout"
        sizes = {"network": name, "weights": weights} | {key: getattr(design, key) for key in shown}
        shown = "epochs", "batch", "learning_rate", "huber_weight"
        settings.append(sizes | {key: getattr(recipe, key) for key in shown})
    return methods, settings


def train_ours(options):
    bundle = options.output / "ours"
    if not (bundle / "manifest.json").exists():
        words = ["--preset", "paper", "--seed", str(options.seed), "-o", str(bundle)]
        assert cellpulse(["train", "pulse", *words]) == 0

    def identify(voltages_v, refine):
        time_s, current_a = paper.PAPER_TIME_S, paper.PAPER_CURRENT_A
        fits = [fit_pulses(time_s, 3.7 + v, current_a, bundle, refine, 0.0) for v in voltages_v]
        return np.array([astuple(fit.circuit) for [fit] in fits])

    return {"ours": lambda v: identify(v, False), "ours, refined": lambda v: identify(v, True)}


def scores(found, truth):
    return {"RMSE": rmse(found, truth).mean(), "MAPE %": mape_percent(found, truth).mean()}


def report(methods, truth, voltages_v, folder):
    found = {name: method(voltages_v) for name, method in methods.items()}
    found["middle of the ranges"] = np.tile(
        (paper.PAPER_LOW + paper.PAPER_HIGH) / 2, (len(truth), 1)
    )
    rebuilt_v, rows = {name: traces_v(each) for name, each in found.items()}, []
    for name, each in found.items():
        published = PUBLISHED.get(name, (np.nan, np.nan))
        error_uv = 1e6 * (rebuilt_v[name] - voltages_v)
        rows.append(
            {"network": name, **scores(each, truth)}
            | dict(zip(("paper's RMSE", "paper's MAPE %"), published, strict=True))
            | {"voltage RMSE µV": np.sqrt(np.mean(error_uv**2, 1)).mean()}
            | {"voltage MAE µV": np.abs(error_uv).mean()}
        )
    show("Table 3, and the voltage rebuilt", rows)

    noisy, rows = {}, []
    for level, share in enumerate(paper.PAPER_NOISE_SHARES):
        noisy_v = paper.with_noise(voltages_v, share)
        for name in (*PUBLISHED_WITH_NOISE, "ours", "ours, refined"):
            noisy[name, share] = methods[name](noisy_v)
            published = PUBLISHED_WITH_NOISE.get(name, [np.nan] * 3)[level]
            row = {"noise %": 100 * share, "network": name, **scores(noisy[name, share], truth)}
            rows.append(row | {"paper's MAPE %": published})
    show("Table 4", rows)

    networks = {name: found[name] for name in (*PUBLISHED, "ours")}
    for name, figure in {
        "scatter": paper_plots.scatter(networks, truth),
        "box": paper_plots.box(networks, truth),
        "heat-map": paper_plots.heat_map(networks, truth),
        "voltage": paper_plots.voltage({name: rebuilt_v[name] for name in networks}, voltages_v),
        "noise": paper_plots.noise(noisy, truth),
    }.items():
        figure.savefig(folder / f"{name}.png", dpi=80)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full-size", action="store_true", help="Table 2's, on all 3,001 samples")
    parser.add_argument("--epochs", type=int, help="at most, for each of the ten")
    parser.add_argument("--trials", type=int, default=8, help="of Optuna, for each of the five")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/paper"))
    options = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cellpulse").setLevel(logging.INFO)
    methods, settings = train_ten(options)
    show("What ran", settings)
    truth, voltages_v = paper.paper_test_set()
    report(methods | train_ours(options), truth, np.array(voltages_v) - 3.7, options.output)


if __name__ == "__main__":
    main()
