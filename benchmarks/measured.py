"""The measured data sets, as samples. They are not part of the repository: see docs/accuracy.md."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io

from cellpulse import Samples

DATA = Path(os.environ.get("CELLPULSE_DATA", Path(__file__).parents[2] / "shared" / "data"))
COLUMNS = ["time_s", "voltage_v", "current_a", "temperature_c"]


def aged_path(cell):
    return DATA / ("nasa_pcoe" if cell.startswith("B") else "calce_cs2") / f"{cell}.parquet"


def aged_cells():
    paths = [*DATA.glob("nasa_pcoe/B*.parquet"), *DATA.glob("calce_cs2/CS*.parquet")]
    return sorted(path.stem for path in paths)


def rated_ah(cell):
    return 2.0 if cell.startswith("B") else 1.1


def aged(cell):
    """A NASA or CALCE cell's whole life."""
    return pd.read_parquet(aged_path(cell))


def cycler_counts_ah(cell):
    """The cycler's own count for each discharge that reached 2.7 V, by cycle."""
    if cell.startswith("B"):
        table = pd.read_csv(DATA / "nasa_pcoe/operations.csv").query("op_type == 'discharge'")
        return table[table.cell == cell].set_index("cycle").capacity_ah
    table = pd.read_csv(DATA / "calce_cs2/cycles.csv").query("min_voltage_v < 2.71")
    return table[table.cell == cell].set_index("cycle").discharge_ah


def capacity_tables():
    """For each lab, capacity by cell and cycle. Four of them give only the order of their rows."""
    tables = {
        lab: pd.read_parquet(DATA / f"ageing_features/{lab}.parquet").eval("cycle = row + 1")
        for lab in ("hust", "mit", "tju", "xjtu")
    }
    tables["rwth"] = pd.read_csv(DATA / "baumhofer/capacity.csv")
    tables["nasa"] = pd.read_csv(DATA / "nasa_pcoe/operations.csv").query("op_type == 'discharge'")
    tables["calce"] = pd.read_csv(DATA / "calce_cs2/cycles.csv").eval("capacity_ah = discharge_ah")
    return {lab: table[["cell", "cycle", "capacity_ah"]] for lab, table in tables.items()}


def panasonic(test, temperature="25degC"):
    """The one test whose file name holds `test`, with the tester's own counter as `ah`."""
    [path] = (DATA / "panasonic_18650pf" / temperature).glob(f"*{test}*.mat")
    fields = scipy.io.loadmat(path, simplify_cells=True)["meas"]
    names = ["Time", "Voltage", "Current", "Battery_Temp_degC", "Ah"]
    columns = zip([*COLUMNS, "ah"], names, strict=True)
    return pd.DataFrame({ours: np.asarray(fields[theirs], float) for ours, theirs in columns})


def samples(table):
    table = table.dropna(subset=COLUMNS[:3])
    return Samples.of(*(table[name] for name in COLUMNS))
