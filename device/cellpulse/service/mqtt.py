"""The status on an MQTT broker. Nothing here waits for it, and nothing queues while it is away."""

import logging
import math
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from cellpulse.errors import CellpulseError
from cellpulse.service.discovery import HOME_ASSISTANT, discovery_messages, slug
from cellpulse.service.status import Status

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_SHORTEST_S = 0.9  # between two states
_KEEPALIVE_S = 30
_FAREWELL_S = 2.0
_log = logging.getLogger(__name__)


class Publisher:
    def __init__(
        self, url: str, password_file: Path | None, ca: Path | None, status: Status
    ) -> None:
        """No message repeats the URL, since a password may have been typed into it."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            if not host.encode("idna") or parts.scheme not in _PORTS or parts.query or "#" in url:
                raise ValueError
        except (ValueError, KeyError):
            raise CellpulseError("Give --mqtt as mqtt[s]://[USER@]HOST[:PORT][/TOPIC].") from None
        if parts.password is not None or "@" in parts.path:
            raise CellpulseError(
                "Any user can read a password in --mqtt. Put it in a file, and pass "
                "--mqtt-password-file."
            )
        if (password_file and not parts.username) or (ca and parts.scheme != "mqtts"):
            raise CellpulseError("A password needs USER@ in --mqtt, and --mqtt-ca needs mqtts://.")
        levels = [*filter(None, parts.path.split("/"))] or ["cellpulse", socket.gethostname()]
        self._topic = "/".join(map(slug, [*levels, status.cell_id]))
        self._status, self._where, self._complaint = status, f"{host}:{port}", ""
        self._sent: tuple[object, object] = (None, None)
        self._sent_s, self._online = -math.inf, False
        self._sending = threading.Lock()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        try:
            if parts.username:
                client.username_pw_set(unquote(parts.username), _password(password_file))
            if parts.scheme == "mqtts":
                client.tls_set(ca_certs=str(ca) if ca else None)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or "it is not text"
            raise CellpulseError(
                f"Cannot read {getattr(error, 'filename', None) or ca or password_file}: {reason}. "
                "Check --mqtt-password-file and --mqtt-ca."
            ) from None
        client.will_set(f"{self._topic}/daemon", "offline", retain=True)
        client.on_connect, client.on_message = self._connected, self._heard
        client.on_connect_fail = lambda *_: self._complain("cannot be reached, or is not trusted")
        client.on_disconnect = lambda *_: self._complain("has closed the connection")
        client.reconnect_delay_set(1, 15)
        client.connect_async(host, port, _KEEPALIVE_S)
        client.loop_start()

    def update(self) -> None:
        """New alerts go at once, and readings at most once a second."""
        status, (reading, alerts) = self._status, self._sent
        due = status.reading is not reading and time.monotonic() - self._sent_s >= _SHORTEST_S
        if (due or status.alerts.active is not alerts) and self._client.is_connected():
            self._send_state()

    def close(self) -> None:
        client, self._complaint = self._client, "closing"
        deadline_s = time.monotonic() + _FAREWELL_S
        while (
            not (client.is_connected() or self._sent_s > -math.inf)
            and time.monotonic() < deadline_s
        ):
            time.sleep(0.05)  # a short replay can end before the broker has answered
        self._send_state()
        with suppress(RuntimeError):  # not connected, so the will has said it
            last = client.publish(f"{self._topic}/daemon", "offline", qos=1, retain=True)
            last.wait_for_publish(_FAREWELL_S)
        self._complaint = "closing"
        client.disconnect()

    def _send_state(self, announce: bool = False) -> None:
        with self._sending:
            status, publish = self._status, self._client.publish
            self._sent, self._sent_s = (status.reading, status.alerts.active), time.monotonic()
            summary = status.summary()
            publish(f"{self._topic}/state", msgspec.json.encode(summary), retain=True)
            if announce or self._online == summary["stale"]:
                self._online = not summary["stale"]
                publish(
                    f"{self._topic}/board", "online" if self._online else "offline", retain=True
                )

    def _announce(self) -> None:
        for topic, config in discovery_messages(self._topic, self._status.cell_id):
            self._client.publish(topic, msgspec.json.encode(config), retain=True)
        self._send_state(announce=True)
        self._client.publish(f"{self._topic}/daemon", "online", retain=True)

    def _connected(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"refuses the connection ({reason})")
            return
        _log.info("Publishing to %s under %s.", self._where, self._topic)
        self._complaint = ""
        client.subscribe(f"{HOME_ASSISTANT}/status")
        self._announce()

    def _heard(self, client: Client, _: Any, message: Any) -> None:
        if message.payload == b"online":
            self._announce()

    def _complain(self, complaint: str) -> None:
        if not self._complaint:
            _log.warning("The broker at %s %s; trying again.", self._where, complaint)
        self._complaint = complaint


def _password(path: Path | None) -> str | None:
    if path is None:
        return None
    with path.open(encoding="utf-8-sig") as file:
        return file.readline(4096).rstrip("\n")
