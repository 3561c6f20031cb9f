"""The status in Prometheus's names and base units. What is unknown or stale is left out."""

import time
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cellpulse.service.alerts import ALERTS
from cellpulse.service.status import Status

_GAUGES = {  # a reading's key: the metric, its help, and the factor to base units
    "voltage_v": ("voltage_volts", "The cell's voltage", 1),
    "current_a": ("current_amperes", "Positive charges the cell", 1),
    "temperature_c": ("temperature_celsius", "The cell's temperature", 1),
    "soc": ("charge_ratio", "Charge left, as a share of capacity", 1),
    "remaining_ah": ("remaining_coulombs", "Charge left", 3600),
    "capacity_ah": ("capacity_coulombs", "What the cell gives from full to its cut-off", 3600),
    "soh": ("health_ratio", "Capacity over rated capacity", 1),
    "r10_ohm": ("resistance_ohms", "Resistance 10 s into the latest current step", 1),
    "rul_cycles": ("remaining_life_cycles", "Cycles until the end of life", 1),
}


class Metrics(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        reading, cell = status.fresh, status.cell_id

        def gauge(name: str, text: str, value: float) -> Metric:
            family = GaugeMetricFamily(f"cellpulse_{name}", f"{text}.", labels=["cell"])
            family.add_metric([cell], value)
            return family

        for key, (name, text, factor) in _GAUGES.items():
            stem, _, unit = name.rpartition("_")
            for end in ("", "_low", "_high"):
                if (value := getattr(reading, key + end, None)) is not None:
                    bound = f"; the {end[1:]} end of its 90 % interval" * bool(end)
                    yield gauge(f"{stem}{end}_{unit}", text + bound, value * factor)
        if status.samples:
            sampled_s = time.time() - (time.monotonic() - status.sampled_s)
            yield gauge("last_sample_timestamp_seconds", "When the latest sample came", sampled_s)
        for name, text, count in (
            ("samples", "Samples since the daemon started.", status.samples),
            ("gaps", "Breaks in those samples.", status.gaps),
            ("discharges", "Discharges seen of this cell.", reading.cycles if reading else None),
        ):
            if count is not None:
                counter = CounterMetricFamily(f"cellpulse_{name}", text, labels=["cell"])
                counter.add_metric([cell], count)
                yield counter
        for name, flags in (
            ("alert", {code: code in status.alerts.active for code in ALERTS}),
            ("warning", dict.fromkeys(reading.warnings if reading else (), True)),
        ):
            family = GaugeMetricFamily(
                f"cellpulse_{name}", "1 while it holds.", labels=["cell", "code"]
            )
            for code, holds in flags.items():
                family.add_metric([cell, code], holds)
            yield family
