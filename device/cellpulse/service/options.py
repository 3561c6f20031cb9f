"""The daemon's options for running unattended, and the TOML file that can hold any option."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from cellpulse.command_line import positive
from cellpulse.store.places import add_store_options

_MOST_BYTES = 100_000
_PATHS = ("replay", "state", "record", "mqtt_ca", "mqtt_password_file")  # relative to the file
_NAMES_OR_PATHS = ("cell", "model", "pulse_model", "capacity_model", "life_model")


def address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not [HOST:]PORT, such as 8080")
    return host.strip("[]") or "127.0.0.1", int(port)


def add_service_options(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="a TOML file of these options")
    add("--record", nargs="?", const=True, type=Path, metavar="DIR", help="keep the raw samples")
    add("--http", type=address, metavar="[HOST:]PORT", help="serve a page, JSON and /metrics")
    add("--mqtt", metavar="URL", help="publish to mqtt[s]://[USER@]HOST[:PORT][/TOPIC]")
    add("--mqtt-password-file", type=Path, metavar="FILE", help="holds that user's password")
    add("--mqtt-ca", type=Path, metavar="FILE", help="trust this authority, not the system's")
    alert = parser.add_argument_group("alerts").add_argument
    alert("--alert-low-v", type=positive, metavar="V", help="(0.1 V under the cut-off)")
    alert("--alert-high-v", type=positive, metavar="V", help="(0.05 V over the charger's limit)")
    alert("--alert-hot-c", type=positive, default=50.0, metavar="C", help="(50)")
    alert("--alert-soh", type=positive, metavar="SHARE", help="(--end-soh)")
    alert("--alert-resistance", type=positive, default=1.5, metavar="FACTOR", help="its rise (1.5)")
    alert("--alert-silent-s", type=positive, default=10.0, metavar="SECONDS", help="(10)")


def check_service_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.test and "NOTIFY_SOCKET" in os.environ:
        parser.error("a service is restarted, which would repeat --test; run the test by hand")
    if (options.mqtt_password_file or options.mqtt_ca) and not options.mqtt:
        parser.error("--mqtt-password-file and --mqtt-ca need --mqtt")
    if (options.alert_soh or 0) >= 1 or options.alert_resistance <= 1:
        parser.error("--alert-soh must be below 1, such as 0.8, and --alert-resistance above 1")
    if (options.alert_low_v or 0) >= (options.alert_high_v or 5):
        parser.error("--alert-low-v must be below --alert-high-v, and both in volts")


def parse_with_file(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None
) -> argparse.Namespace:
    """The command line wins over the file, also where it names a rival of the file's option."""
    typed = parser.parse_args(argv)
    if typed.config is None:
        return typed
    actions = {a.dest: a for a in parser._actions if a.dest not in ("help", "config")}
    outvoted = {
        action.dest
        for group in parser._mutually_exclusive_groups
        if any(getattr(typed, each.dest) for each in group._group_actions)
        for action in group._group_actions
    }
    words = []
    for key, value in _read(parser, typed.config).items():
        name = key.replace("-", "_")
        if name not in actions:
            import difflib

            hint = "".join(
                f"; is it {near}?" for near in difflib.get_close_matches(name, actions, 1)
            )
            parser.error(f"{typed.config} has the unknown key {key!r}{hint}")
        option, is_flag = actions[name].option_strings[-1], actions[name].nargs == 0
        if isinstance(value, bool) and actions[name].nargs in (0, "?"):
            words += [option] * (value and name not in outvoted)
        elif value == "":
            parser.error(f"{key} in {typed.config} is empty; give it a value, or leave it out")
        elif is_flag or type(value) not in (str, int, float) or "\0" in str(value):
            wanted = "true or false" if is_flag else "one number or string"
            parser.error(f"{key} in {typed.config} must be {wanted}")
        elif name not in outvoted:
            beside = typed.config.parent / os.path.expanduser(str(value))
            is_path = name in _PATHS or (name in _NAMES_OR_PATHS and os.path.exists(beside))
            words.append(f"{option}={beside if is_path else value}")
    return parser.parse_args(argv, parser.parse_args(words))


def _read(parser: argparse.ArgumentParser, path: Path) -> dict[str, object]:
    import msgspec.toml

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            parser.error(f"{path} is over {_MOST_BYTES} bytes, so it is not a file of options")
        return msgspec.toml.decode(text, type=dict[str, object])
    except OSError as error:
        parser.error(f"cannot read {path}: {error.strerror}")
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        parser.error(f"{path} is not valid TOML in UTF-8: {error}")
