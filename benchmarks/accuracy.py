"""The figures of docs/accuracy.md, on measured cells: `make accuracy`."""

import logging
import sys
import tempfile
from dataclasses import astuple
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from benchmarks import measured, references
from cellpulse import Monitor, fit_pulses, load_profile, read_log
from cellpulse_host.ageing.examples import life_of
from cellpulse_host.ageing.training import shipped_widths, write_forest
from cellpulse_host.profiling.learn import learn_profile
from cellpulse_host.profiling.limits import Stated


def replay(table, profile, **options):
    """One reading for each row of a log, beside the row's own cycle number or counter."""
    table = table.dropna(subset=measured.COLUMNS[:3]).drop_duplicates("time_s")
    monitor = Monitor(profile, 1e-6, **options)
    readings = monitor.feed(measured.samples(table))
    return readings_table(readings).merge(table.drop(columns=measured.COLUMNS[1:]), on="time_s")


def readings_table(readings):
    rows = map(msgspec.structs.astuple, readings)
    return pd.DataFrame(rows, columns=readings[0].__struct_fields__)


def first_cycles_profile(table):
    return learn_profile([measured.samples(table.query("cycle <= 3"))], "", "", None, Stated())


def measurement_errors(cell):
    """For each discharge that the cycler took to 2.7 V: our error, or NaN if we measured none."""
    table = measured.aged(cell)
    readings = replay(table, first_cycles_profile(table)).query("current_a < -0.5")
    last = readings.groupby("cycle").tail(1).set_index("cycle")
    fresh = (last.capacity_source == "measured") & (last.capacity_ah.diff() != 0)
    return last.capacity_ah[fresh] / measured.cycler_counts_ah(cell) - 1


def halves(table):
    """For each discharge, the log from the end of its charge to its middle, and its cycle."""
    for cycle, rows in table.query("cycle > 3").groupby("cycle"):
        load = (rows.current_a < -0.5) & (rows.get("op_type", "discharge") == "discharge")
        if load.sum() > 10:
            times_s = rows.time_s[load]
            middle_s = (times_s.iloc[0] + times_s.iloc[-1]) / 2
            yield cycle, rows[rows.time_s.between(times_s.iloc[0] - 3000, middle_s)]


def halfway_estimates(cell, capacity_model, profile=None):
    """Each by a daemon with no history, so the forest alone speaks. Truth is our own count."""
    table = measured.aged(cell)
    profile = profile or first_cycles_profile(table)
    whole = replay(table, profile).query("current_a < -0.5 and capacity_source == 'measured'")
    truth_ah = whole[whole.soc == 0].groupby("cycle").capacity_ah.last()
    rows = []
    for cycle, half in halves(table):
        if cycle in truth_ah:
            monitor = Monitor(profile, 1e9, capacity_model=capacity_model)
            last = (monitor.feed(measured.samples(half)) + monitor.finish())[-1]
            found = last.capacity_ah, last.capacity_ah_low, last.capacity_ah_high
            rows.append((truth_ah[cycle], profile.reference.capacity_ah, *found))
    return pd.DataFrame(rows, columns=["truth", "first", "value", "low", "high"], dtype=float)


def show(title, rows):
    print(f"\n## {title}\n\n{pd.DataFrame(rows).round(4).to_string(index=False)}", flush=True)


def pulses():
    truth, voltages_v = references.paper_test_set()
    rows = []
    for refine in (True, False):
        fits = [
            fit_pulses(references.PAPER_TIME_S, v, references.PAPER_CURRENT_A, refine=refine)[0]
            for v in voltages_v
        ]
        found = np.array([astuple(fit.circuit) for fit in fits])
        rows.append({"refined": refine, "MAPE %": f"{100 * np.abs(found / truth - 1).mean():.2g}"})
    rows.append({"refined": "middle", "MAPE %": 100 * np.abs(truth.mean(0) / truth - 1).mean()})
    show("The paper's 1,000 test pulses", rows)
    rows = []
    for temperature in ("25degC", "0degC", "n10degC", "n20degC"):
        log = measured.samples(measured.panasonic("HPPC", temperature))
        fits = fit_pulses(*log.arrays[:3])
        residual_mv = 1e3 * np.median([fit.rmse_v for fit in fits])
        rows.append({"log": temperature, "fitted": len(fits), "median RMSE mV": residual_mv})
    show("Panasonic pulses", rows)


def measurements():
    rows = []
    for cell in ("B0005", "CS2_35", "CS2_36", "CS2_38"):
        errors = measurement_errors(cell).abs()
        rows.append(
            {
                "cell": cell,
                "discharges": len(errors),
                "measured": errors.count(),
                "within 1 %": (errors < 0.01).sum(),
                "worst %": 100 * errors.max(),
            }
        )
    show("Measured capacity beside the cycler's count", rows)


def halfway():
    lives = {c: life_of(read_log(measured.aged_path(c)), Stated()) for c in measured.aged_cells()}
    cases = [(cell, cell, "itself") for cell in lives]
    cases += [("B0005", "B", "all NASA"), ("CS2_35", "CS", "all CALCE")]
    rows = []
    for cell, prefix, left_out in cases:
        with tempfile.TemporaryDirectory() as folder:
            rest = [life for name, life in lives.items() if not name.startswith(prefix)]
            write_forest(rest, Path(folder), 0, {}, shipped_widths(), "", "")
            found = halfway_estimates(cell, folder)
        given = found.dropna()
        rows.append(
            {
                "cell": cell,
                "left out": left_out,
                "discharges": len(found),
                "estimated": len(given),
                "error %": 100 * (given.value / given.truth - 1).abs().mean(),
                "baseline %": 100 * (given["first"] / given.truth - 1).abs().mean(),
                "covered %": 100 * given.truth.between(given.low, given.high).mean(),
                "half-width %": 50 * ((given.high - given.low) / given.truth).mean(),
            }
        )
    show("Capacity halfway through a discharge", rows)
    each = pd.DataFrame(rows).query("`left out` == 'itself'").set_index("estimated").iloc[:, 3:]
    show("All cells left out in turn, by discharge", [each.T @ each.index / sum(each.index)])


def charge():
    logs = [measured.samples(measured.panasonic(test)) for test in ("C20", "HWFT", "LA92")]
    profile, rows = learn_profile(logs, "", "", 2.9, Stated()), []
    cases = [("US06", "25degC", share, profile) for share in (0.0, 0.3, 0.6)]
    cases += [("HPPC", "25degC", 0.0, profile), ("US06", "n10degC", 0.3, load_profile("nca", 2.9))]
    cases += [("US06", "25degC", 0.3, load_profile("nmc", 2.9))]
    for test, temperature, share, used in cases:
        table = measured.panasonic(test, temperature)
        table["truth_ah"] = table.ah.iloc[0] - table.ah
        found = replay(table.iloc[int(share * len(table)) :], used)
        found = found[found.time_s > found.time_s.iloc[0] + 300]
        soc = 1 - found.truth_ah / used.reference.capacity_ah
        depths_ah = np.linspace(used.span_ah, 0, len(used.ocv_v))
        lookup_ah = np.interp(found.voltage_v, used.ocv_v[::-1], depths_ah)
        rows.append(
            {
                "log": f"{test} {temperature}",
                "profile": used.name or "learned",
                "start": share,
                "consumed error % of 2.9 Ah": (found.consumed_ah - found.truth_ah).abs().mean()
                / 0.029,
                "voltage lookup %": (lookup_ah - found.truth_ah).abs().mean() / 0.029,
            }
            | soc_scores(found, soc)
        )
    show("State of charge", rows)


def ageing_charge():
    """Twelve discharges along a life, each by a daemon with no history."""
    rows = []
    for cell, rated_ah, last_cycle in (("B0005", 2.0, 160), ("CS2_35", 1.1, 700)):
        table, counts_ah = measured.aged(cell), measured.cycler_counts_ah(cell)
        table = table[table.op_type == "discharge" if "op_type" in table else table.step > 4]
        profiles = {"learned": first_cycles_profile(measured.aged(cell))}
        profiles |= {name: load_profile(name, rated_ah, 2.7) for name in ("lco", "nmc")}
        for (name, profile), start in product(profiles.items(), (0.0, 0.3)):
            parts = []
            for cycle in np.linspace(5, last_cycle, 12).astype(int):
                log = table[table.cycle == cycle]
                out_ah = -(log.current_a * log.time_s.diff().fillna(0)).cumsum() / 3600
                log = log.assign(truth=1 - out_ah / counts_ah[cycle])
                found = replay(log[log.truth.between(0.03, 1.001 - start)], profile)
                parts.append(found[found.time_s > found.time_s.iloc[0] + 300])
            found = pd.concat(parts)
            rows.append(
                {"cell": cell, "profile": name, "start": start} | soc_scores(found, found.truth)
            )
    show("State of charge of ageing cells", rows)


def soc_scores(found, truth):
    return {
        "soc error %": 100 * (found.soc - truth).abs().mean(),
        "always 50 %": 100 * (0.5 - truth).abs().mean(),
        "covered %": 100 * truth.between(found.soc_low, found.soc_high).mean(),
        "half-width %": 50 * (found.soc_high - found.soc_low).mean(),
    }


def lfp_curve_errors_v():
    """The built-in LFP curve less PulseBat's rest voltages, at the same share of capacity."""
    cells, ocv_v = (
        pd.read_csv(measured.DATA / "pulsebat/LFP_35Ah_W_5000.csv"),
        load_profile("lfp").ocv_v,
    )
    return np.interp(cells.SOCR / cells.SOH, np.linspace(0, 1, len(ocv_v)), ocv_v[::-1]) - cells.U1


def lfp():
    errors_mv = 1e3 * lfp_curve_errors_v()
    row = {
        "mean mV": errors_mv.mean(),
        "spread mV": errors_mv.std(),
        "worst": errors_mv.abs().max(),
    }
    show("The LFP curve beside PulseBat's rest voltages", [row])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {
        part.__name__: part for part in (pulses, measurements, charge, ageing_charge, lfp, halfway)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
