"""What the monitor has learned, by field name, so that it outlives the record's layout."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellpulse.jit import Record
from cellpulse.store.database import Fields

# These come from the profile and the options at each start, and are never stored.
CONFIGURED = (
    *("rated_ah", "every_s", "voltage_error_v", "current_share", "warnings", "history.end_ah"),
    *("type_reference", "type_charge_reference"),
    *(f"limits.{name}" for name in ("size_ah", "rest_a", "highest_v")),
    *(f"limits.{name}" for name in ("full_v", "full_rest_v", "cutoff_v")),
    *(f"load.{name}" for name in ("load_a", "load_ohm", "starts_full")),
    *(f"model.{name}" for name in ("ocv_v", "hysteresis_v", "table", "table_c", "tables")),
    *(f"model.{name}" for name in ("span_ah", "diffusion_time_s", "settled_warburg")),
    *(f"model.{name}" for name in ("voltage_error_v", "generic")),
    *(f"capacity.reference_{name}" for name in ("ah", "a", "c_rate", "c")),
    "capacity.current_tolerance",
)
_SHORT, _SLICE = 40, 64
_REBUILT = (
    "model",
    "level",
)  # the next samples give these again, so they go together or not at all


def within(name: str, prefixes: Collection[str]) -> bool:
    return any(name == prefix or name.startswith(f"{prefix}.") for prefix in prefixes)


@cache
def names_of(layout: np.dtype[np.void], prefix: str = "") -> tuple[str, ...]:
    names: list[str] = []
    for name in layout.names or ():
        inner = layout[name].base
        names += names_of(inner, f"{prefix}{name}.") if inner.names else [f"{prefix}{name}"]
    return tuple(name for name in names if not within(name, CONFIGURED))


def _views(cell: Record) -> Iterator[tuple[str, NDArray[Any]]]:
    whole = cell.base.reshape(())
    for name in names_of(cell.dtype):
        view = whole
        for step in name.split("."):
            view = view[step]
        yield name, view


def learned(cell: Record) -> dict[str, Fields]:
    """Plain numbers and lists, in parts that change at different times."""
    parts: dict[str, Fields] = {"cell": {}}
    for name, view in _views(cell):
        if view.size <= _SHORT:
            parts["cell"][name] = view.tolist()
        else:  # most of a long array stays the same from one save to the next
            for start in range(0, len(view), _SLICE):
                parts[f"{name}:{start:06}"] = {name: view[start : start + _SLICE].tolist()}
    return parts


def recall(cell: Record, parts: Mapping[str, Fields], only: Collection[str] = ()) -> bool:
    """Returns whether the stored fields and the record's were the same.

    A field that was not stored keeps its starting value. One that has changed its shape takes its
    siblings with it, since they may index it.
    """
    stored: Fields = {}
    for part in sorted(parts):
        for name, value in parts[part].items():
            stored[name] = stored[name] + value if name in stored else value
    views = dict(_views(cell))
    odd = {name.partition(".")[0] for name in stored.keys() ^ views.keys()}
    unfit = {
        name.partition(".")[0]
        for name, view in views.items()
        if name in stored and np.shape(stored[name]) != view.shape
    }
    if (odd | unfit) & set(_REBUILT):
        unfit.update(_REBUILT)
    for name, view in views.items():
        if name in stored and not within(name, unfit) and (not only or within(name, only)):
            view[...] = stored[name]
    return not (odd or unfit)
