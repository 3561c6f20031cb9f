"""Charge, capacity and health of a lithium cell, from its voltage and current."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellpulse.circuit.model import Circuit as Circuit
    from cellpulse.circuit.model import simulate as simulate
    from cellpulse.circuit.pulses import PulseFit as PulseFit
    from cellpulse.circuit.pulses import fit_pulses as fit_pulses
    from cellpulse.errors import CellpulseError as CellpulseError
    from cellpulse.estimate.intervals import Estimate as Estimate
    from cellpulse.estimate.life import forecast_life as forecast_life
    from cellpulse.estimate.monitor import Monitor as Monitor
    from cellpulse.estimate.profile import Profile as Profile
    from cellpulse.estimate.profile import load_profile as load_profile
    from cellpulse.estimate.reading import Reading as Reading
    from cellpulse.inference.forest import Forest as Forest
    from cellpulse.samples import Samples as Samples
    from cellpulse.sources.log_file import read_log as read_log

# Names load on first use, so that `--help` and a mistyped option never wait for numba.
_HOMES = {
    "CellpulseError": "errors",
    "Circuit": "circuit.model",
    "Estimate": "estimate.intervals",
    "Forest": "inference.forest",
    "Monitor": "estimate.monitor",
    "Profile": "estimate.profile",
    "PulseFit": "circuit.pulses",
    "Reading": "estimate.reading",
    "Samples": "samples",
    "fit_pulses": "circuit.pulses",
    "forecast_life": "estimate.life",
    "load_profile": "estimate.profile",
    "read_log": "sources.log_file",
    "simulate": "circuit.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cellpulse' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"cellpulse.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
