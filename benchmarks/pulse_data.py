"""The measured pulse tests, with their pulses counted by a plain threshold on the current."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import measured
from cellpulse.circuit.detect import find_pulses
from cellpulse.circuit.pulses import fit_with_trace, load_pulse_network

PANASONIC = {"25degC": 25, "0degC": 0, "n10degC": -10, "n20degC": -20}


class PulseLog(NamedTuple):
    name: str
    table: pd.DataFrame
    starts_s: np.ndarray  # the first loaded sample of each pulse

    def fitted(self):
        """Ours for each pulse in `starts_s`, or None."""
        network, table = load_pulse_network("pulse"), self.table
        pulses = find_pulses([measured.samples(table.reindex(columns=measured.COLUMNS))])
        found = {e.fit.start_s: e for e in (fit_with_trace(p, network) for p in pulses) if e}
        return [found.get(start_s) for start_s in self.starts_s]


def _log(name, table, loaded):
    return PulseLog(name, table, table.time_s[loaded & ~loaded.shift(fill_value=True)].to_numpy())


def panasonic(folder):
    table = measured.panasonic("HPPC", folder)
    return _log(f"Panasonic {PANASONIC[folder]} °C", table, table.current_a < -0.3)


def lg_m50():
    """Each pulse was published alone, so each is a log."""
    pulses = pd.read_parquet(measured.DATA / "lg_m50/pulses.parquet")
    groups = pulses.groupby(["cell", "soc_level"])
    return [_log("LG M50", table, (table.current_a < -0.3).cummax()) for _, table in groups]


def leaf():
    """Steps 6 and 8 are the pulses. The others charge or discharge the cell."""
    names = {"Time(s)": "time_s", "Voltage(V)": "voltage_v", "Current(A)": "current_a"}
    paths = sorted((measured.DATA / "nissan_leaf").glob("*.csv"))
    tables = [pd.read_csv(path).rename(columns=names) for path in paths]
    return [_log("Leaf", table, table.Step.isin([6, 8])) for table in tables]


def all_logs():
    return [*map(panasonic, PANASONIC), *lg_m50(), *leaf()]


def spectra(folder):
    """Each Panasonic spectrum's rest voltage, frequencies, and impedances in ohms."""
    for path in sorted((measured.DATA / "panasonic_18650pf" / folder / "eis").glob("*.csv")):
        lines = path.read_text("latin-1").splitlines()
        header = next(k for k, line in enumerate(lines) if line.startswith("Time Stamp"))
        table = pd.read_csv(io.StringIO("\n".join(lines[header:])), sep=";", skiprows=[1])
        table = table[table.ActFreq > 0]
        ohm = (table.Zreal1 + 1j * table.Zimg1).to_numpy() / 1e3
        yield table.Voltage.iloc[0], table.ActFreq.to_numpy(), ohm
