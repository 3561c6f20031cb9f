"""`cellpulse service`"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from cellpulse.errors import CellpulseError

_UNIT = """\
# Save as /etc/systemd/system/cellpulse@.service. For a cell called NAME, put its port and any
# other options in /etc/cellpulse/NAME.toml, and run: systemctl enable --now cellpulse@NAME
[Unit]
Description=cellpulse on the cell %i
# DeviceAllow knows the ports' names only if their drivers are loaded by then.
Wants=modprobe@usbserial.service modprobe@cdc_acm.service
After=modprobe@usbserial.service modprobe@cdc_acm.service network.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart="{program}" --config /etc/cellpulse/%i.toml --cell-id %i --state /var/lib/cellpulse
# The first start compiles the kernels.
TimeoutStartSec=30min
WatchdogSec=5min
Restart=always
RestartSec=10
# Status 2 is a bad option, which a restart does not mend.
RestartPreventExitStatus=2
# A line a second would wear the card. Alerts go to standard error.
StandardOutput=null
StandardError=journal

DynamicUser=yes
User=cellpulse
SupplementaryGroups=dialout
StateDirectory=cellpulse
CacheDirectory=cellpulse
Environment=NUMBA_CACHE_DIR=/var/cache/cellpulse
DevicePolicy=closed
DeviceAllow=char-ttyUSB rw
DeviceAllow=char-ttyACM rw
CapabilityBoundingSet=
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
PrivateTmp=yes
ProtectControlGroups=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
RestrictRealtime=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=~@clock @cpu-emulation @debug @module @mount @obsolete @raw-io @reboot @swap
SystemCallErrorNumber=EPERM
UMask=0027

[Install]
WantedBy=multi-user.target
"""


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("service", help="print a systemd unit, with one instance for each board")
    parser.set_defaults(run=lambda _: print(unit(Path(sys.argv[0]).resolve().parent), end=""))


def unit(folder: Path) -> str:
    """For the daemon in that folder."""
    program = str(folder / "edge-daemon")
    if not program.isprintable() or set(program) & set("\"'\\"):
        raise CellpulseError(
            f"systemd runs no program with a quote or backslash in its path, as in {program}. "
            "Install cellpulse in another folder, such as /opt/cellpulse."
        )
    return _UNIT.format(program=program.replace("%", "%%"))
