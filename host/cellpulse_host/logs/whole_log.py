"""A log in memory, with all that its reader had to say about it."""

from pathlib import Path

from cellpulse.samples import Samples
from cellpulse.sources.log_file import LogReader, samples_of
from cellpulse_host.logs.totals import COUNTERS, Totals, with_progress


def read_with_notes(path: Path, columns: str | None) -> tuple[Samples, list[str], str | None]:
    """The samples, the repairs that were made, and any quarrel with the file's own counters."""
    reader, totals, blocks = LogReader(path, columns, extras=COUNTERS), Totals(), []
    for rows in with_progress(reader, "Reading"):
        totals.add(rows)
        blocks.append(samples_of(rows))
    return Samples.join(blocks), reader.notes, totals.disagreement()
