"""Everything that the daemon does for an absent owner, joined to the sampling loop."""

import argparse
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from cellpulse.estimate.monitor import Monitor
from cellpulse.estimate.profile import Profile
from cellpulse.estimate.reading import Reading
from cellpulse.samples import Samples
from cellpulse.service.alerts import Alerts, Thresholds
from cellpulse.service.status import Status
from cellpulse.service.systemd import Supervisor
from cellpulse.store.database import Database
from cellpulse.store.files import CellFiles, Unwritable
from cellpulse.store.keeper import Keeper
from cellpulse.store.memory import Setup
from cellpulse.store.places import file_stem, state_folder

_ANY_LOW_V, _ANY_HIGH_V = 2.0, 4.4  # with no chemistry to go by


class Watch:
    def __init__(
        self,
        options: argparse.Namespace,
        profile: Profile | None,
        monitor: Monitor,
        files: CellFiles | Unwritable | None,
        stack: ExitStack,
    ) -> None:
        self._options, self._supervisor = options, Supervisor()
        self._alerts = Alerts(_thresholds(options, profile))
        self._unkept: str | None = None
        setup = Setup.of(profile, (options.load_a, options.load_ohm), options.demo)
        try:
            if isinstance(files, Unwritable):
                raise files
            database = files.open() if files else Database(None)
        except Unwritable as error:
            if not options.port:
                raise
            self._unkept, files, database = f"{error} Then restart", None, Database(None)
        stack.callback(database.close)
        spare = files.keep_spare if isinstance(files, CellFiles) else lambda database: None
        self.keeper = Keeper(monitor, database, setup, spare)
        end_ah = options.end_soh * profile.rated_ah if profile and profile.rated_ah else None
        self._status = status = Status(options.cell_id, self._alerts, end_ah)
        self._recording = self._publisher = None
        if options.record:
            from cellpulse.store.recording import Recording

            folder = state_folder(options.state if options.record is True else options.record)
            recording = Recording(folder, file_stem(options.cell_id))
            self._recording = stack.enter_context(closing(recording))
        if options.mqtt:
            from cellpulse.service.mqtt import Publisher

            publisher = Publisher(options.mqtt, options.mqtt_password_file, options.mqtt_ca, status)
            self._publisher = stack.enter_context(closing(publisher))
        if options.http:
            from cellpulse.service.web import WebServer

            stack.enter_context(closing(WebServer(options.http, status)))
        if self._supervisor.listens:
            _compile_kernels(profile)
        self._supervisor.tell("READY=1")
        stack.callback(self._supervisor.tell, "STOPPING=1")
        status.sampled_s = time.monotonic()

    def take(self, block: Samples | None, readings: Sequence[Reading]) -> None:
        """Call it at least once a second, with or without samples."""
        status, alerts, keeper = self._status, self._alerts, self.keeper
        if block:
            status.take_samples(block)
            alerts.watch_samples(block)
        if self._recording and block is not None:
            self._recording.add(block)
        status.pulse, status.cycles = keeper.latest, keeper.cycles
        if readings:
            status.reading = readings[-1]
            alerts.watch_reading(readings[-1], keeper.latest.rise)
        if self._options.port:
            alerts.watch_silence(status.overdue_s)
        failure = keeper.failure or (self._recording and self._recording.failure)
        alerts.set(
            "not_saving", self._unkept or (f"{failure}; check the disk" if failure else None)
        )
        if self._publisher:
            self._publisher.update()
        self._supervisor.ping()


def _thresholds(options: argparse.Namespace, profile: Profile | None) -> Thresholds:
    return Thresholds(
        low_v=options.alert_low_v or (round(profile.cutoff_v - 0.1, 3) if profile else _ANY_LOW_V),
        high_v=options.alert_high_v
        or (round(profile.full_v + 0.05, 3) if profile else _ANY_HIGH_V),
        hot_c=options.alert_hot_c,
        soh=options.alert_soh or options.end_soh,
        resistance_rise=options.alert_resistance,
        silent_s=options.alert_silent_s,
    )


def _compile_kernels(profile: Profile | None) -> None:
    """On a made-up pulse, since compiling later would outlast the watchdog."""
    time_s = np.arange(700) / 10
    loaded_s = np.clip(time_s - 10, 0, 10)
    current_a = -1.0 * ((loaded_s > 0) & (time_s <= 20))
    slow_v = 0.003 * (np.sqrt(np.maximum(time_s - 10, 0)) - np.sqrt(np.maximum(time_s - 20, 0)))
    for amps in (current_a, np.full(time_s.size, np.nan)):
        block = Samples.of(time_s, 3.5 + 0.05 * current_a - slow_v, amps, needs_current=False)
        Monitor(profile).feed(block)
