"""Writing Battery Data Format, with the labels that its specification asks for."""

import io
from typing import IO, Any

import arro3.core
import arro3.io
import numpy as np

from cellpulse.samples import Floats
from cellpulse.sources.formats import AMBIENT, CURRENT, CYCLE, STEP, TEMPERATURE, TIME, VOLTAGE
from cellpulse.sources.log_file import LogReader
from cellpulse_host.logs.totals import Totals, with_progress

_LEAST_UNIX_S = 1e9  # 2001; as a test's length, 31 years


def write_log(reader: LogReader, file: IO[bytes]) -> Totals:
    totals = Totals()
    for rows in with_progress(reader, "Converting"):
        counts_ah, time_s = totals.add(rows), rows.columns[TIME]
        dated = totals.first_s > _LEAST_UNIX_S
        columns = {
            "Test Time / s": (time_s - totals.first_s).round(6) if dated else time_s.round(9),
            "Voltage / V": rows.columns[VOLTAGE],
            "Current / A": rows.columns[CURRENT],
        }
        if dated:
            columns["Unix Time / s"] = time_s
        meaning = reader.layout.meanings.get(TEMPERATURE)
        place = "Ambient" if meaning and meaning.name in AMBIENT else "Surface"
        labels = {
            TEMPERATURE: f"{place} Temperature / degC",
            CYCLE: "Cycle Count / 1",
            STEP: "Step ID",
        }
        columns |= {
            label: rows.columns[key] for key, label in labels.items() if key in rows.columns
        }
        if counts_ah is not None:
            columns["Charging Capacity / Ah"], columns["Discharging Capacity / Ah"] = (
                counts_ah.round(12)
            )
        write_columns(columns, file, header=totals.rows == len(rows))
    return totals


def write_columns(columns: dict[str, Floats], file: IO[bytes], header: bool = True) -> None:
    arrays: dict[str, Any] = {}
    for label, values in columns.items():
        counts = label.endswith((" / 1", " ID")) and (np.abs(values) < 1e15).all()
        whole = counts and (values == values.round()).all()
        arrays[label] = arro3.core.Array.from_numpy(values.astype(np.int64 if whole else float))
    text = io.BytesIO()
    arro3.io.write_csv(arro3.core.Table.from_pydict(arrays), text, header=header)
    file.write(text.getvalue().replace(b"NaN", b""))
