"""Matching and the quick test's model, on the PulseBat cells: python -m benchmarks.grading"""

import numpy as np
import pandas as pd

from benchmarks import measured
from cellpulse_host.grading.balance import balance, deal
from cellpulse_host.grading.quick_model import NoEstimate, QuickModel

TYPES = ("LMO_10Ah", "NMC_21Ah", "LFP_35Ah")
LAYOUTS = ((4, 3), (3, 4), (7, 5), (13, 3), (4, 2))


def pulsebat(name):
    return pd.read_csv(measured.DATA / f"pulsebat/{name}_W_5000.csv")


def capacities_ah(name):
    return pulsebat(name).groupby("cell").Q.first().to_numpy()


def spreads_ah(capacity_ah, series, parallel):
    """Dealt back and forth, and balanced."""
    ways = (way(capacity_ah, series, parallel) for way in (deal, balance))
    return [np.ptp(capacity_ah[groups].sum(axis=1)) for groups in ways]


def matching():
    print("| Layout | " + " | ".join(TYPES) + " | No spare cells |\n" + "|---" * 5 + "|")
    for series, parallel in LAYOUTS:
        boxes, rng = [capacities_ah(name) for name in TYPES], np.random.default_rng(0)
        whole = [spreads_ah(box, series, parallel) for box in boxes]
        drawn = [
            rng.choice(box, series * parallel, replace=False) for box in boxes for _ in range(5)
        ]
        ratios = [np.divide(*spreads_ah(box, series, parallel)[::-1]) for box in drawn]
        cells = " | ".join(f"{1e3 * ours:.1f} of {1e3 * dealt:.0f}" for dealt, ours in whole)
        tight = f"{np.median(ratios):.2f}, at worst {max(ratios):.2f}"
        print(f"| {series}s{parallel}p | {cells} | {tight} |")


def quick_errors(name, learned_cells):
    """For each pulse of an unseen cell: error, whether the interval held, and the mean's error."""
    table = pulsebat(name)
    # Its 1C discharge pulse: the rest before it, its start, and its end after 5 s.
    early, late = ((table.U13 - table[end]) / table.Qn for end in ("U14", "U15"))
    x = np.c_[table.U13, np.log(early), np.log(late / early)]
    soh, cells, rng, rows = (
        table.SOH.to_numpy(),
        table.cell.to_numpy(str),
        np.random.default_rng(0),
        [],
    )
    for _ in range(10):
        known = np.isin(cells, rng.choice(np.unique(cells), learned_cells, replace=False))
        model = QuickModel(x[known], soh[known], cells[known])
        for features, truth in zip(x[~known], soh[~known], strict=True):
            try:
                found = model.predict(features)
                held = found.low <= truth <= found.high
                rows.append([abs(found.value - truth), held, abs(soh[known].mean() - truth)])
            except NoEstimate:
                rows.append([np.nan] * 3)
    return np.array(rows)


def quick_test():
    print(
        "\n| Type | Cells learned | Answered | Error | Their mean's | Interval holds |\n"
        + "|---" * 6
        + "|"
    )
    for name in TYPES:
        for count in (10, 30):
            rows = quick_errors(name, count)
            answered = rows[~np.isnan(rows[:, 0])]
            error, held, mean_error = 100 * answered.mean(axis=0) if answered.size else [np.nan] * 3
            share = 100 * len(answered) / len(rows)
            scores = f"{error:.1f} | {mean_error:.1f} | {held:.0f} %"
            print(f"| {name} | {count} | {share:.0f} % | {scores} |")


if __name__ == "__main__":
    matching()
    quick_test()
