"""Writing columns of numbers as the CSV of Battery Data Format."""

import io
from typing import IO, Any

import arro3.core
import arro3.io
import numpy as np

from cellpulse.samples import Floats


def write_columns(columns: dict[str, Floats], file: IO[bytes], header: bool = True) -> None:
    arrays: dict[str, Any] = {}
    for label, values in columns.items():
        counts = label.endswith((" / 1", " ID")) and (np.abs(values) < 1e15).all()
        whole = counts and (values == values.round()).all()
        arrays[label] = arro3.core.Array.from_numpy(values.astype(np.int64 if whole else float))
    text = io.BytesIO()
    arro3.io.write_csv(arro3.core.Table.from_pydict(arrays), text, header=header)
    file.write(text.getvalue().replace(b"NaN", b""))
