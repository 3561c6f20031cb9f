"""Topics, and the messages by which Home Assistant finds a cell's sensors."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from cellpulse.service.alerts import ALERTS

HOME_ASSISTANT = "homeassistant"
# A reading's key: its name, unit, factor, digits, device class and state class.
# Home Assistant has no class that takes Ah or ohms, and rejects a sensor that claims one.
_SENSORS = {
    "voltage_v": ("Voltage", "V", 1, 3, "voltage", "measurement"),
    "current_a": ("Current", "A", 1, 3, "current", "measurement"),
    "temperature_c": ("Temperature", "°C", 1, 1, "temperature", "measurement"),
    "soc": ("Charge", "%", 100, 1, "battery", "measurement"),
    "remaining_ah": ("Charge left", "Ah", 1, 4, None, "measurement"),
    "capacity_ah": ("Capacity", "Ah", 1, 4, None, "measurement"),
    "soh": ("Health", "%", 100, 1, None, "measurement"),
    "r10_ohm": ("Resistance", "mΩ", 1000, 1, None, "measurement"),
    "cycles": ("Discharges", "cycles", 1, 0, None, "total_increasing"),
    "rul_cycles": ("Life left", "cycles", 1, 0, None, None),
}


def slug(name: str) -> str:
    """Safe in a topic and as an id. Names that differ stay different."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return plain if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"


def discovery_messages(topic: str, cell_id: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """`topic` is the cell's own, under which are `state`, `daemon` and `board`."""
    node = slug(topic)

    def message(kind: str, key: str, name: str, needs: list[str], **more: Any) -> tuple[str, Any]:
        return f"{HOME_ASSISTANT}/{kind}/{node}/{key}/config", {
            "name": name,
            "unique_id": f"{node}-{key}",
            "state_topic": f"{topic}/state",
            "availability": [{"topic": f"{topic}/{each}"} for each in needs],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": cell_id, "manufacturer": "cellpulse"},
            **{name: value for name, value in more.items() if value},
        }

    for key, (name, unit, factor, digits, device_class, state_class) in _SENSORS.items():
        scaled = f"(value_json.{key} * {factor}) | round({digits})"
        yield message(
            "sensor",
            key,
            name,
            ["daemon", "board"],
            unit_of_measurement=unit,
            device_class=device_class,
            state_class=state_class,
            value_template=f"{{{{ None if value_json.{key} is none else {scaled} }}}}",
        )
    for code, name in ALERTS.items():
        template = f"{{{{ 'ON' if '{code}' in value_json.alerts else 'OFF' }}}}"
        yield message(
            "binary_sensor", code, name, ["daemon"], device_class="problem", value_template=template
        )
