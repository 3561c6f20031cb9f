"""The parts of a log in which the charge taken out since full is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cellpulse.estimate.counter import BROKEN, FULL
from cellpulse.estimate.survey import Survey
from cellpulse.samples import Floats, Samples


class Stretch(NamedTuple):
    """Samples with no gap among them."""

    samples: Samples
    consumed_ah: Floats
    anchored: bool  # otherwise consumed_ah counts from the first sample, not from full


def stretches(log: Samples, found: Survey, starts_full: bool) -> Iterator[Stretch]:
    cuts = [0, *np.flatnonzero(found.events & BROKEN).tolist(), len(log)]
    for start, stop in zip(cuts, cuts[1:], strict=False):
        if stop - start < 2:
            continue
        out_ah = found.out_ah[start:stop].cumsum()
        full = found.events[start:stop] & FULL > 0
        full[0] |= starts_full and start == 0
        if full.any():
            # The count is 0 wherever a full spell ends. What it drifts from one to the next is
            # put down to the charge, since capacity is defined by the discharge.
            anchors = np.flatnonzero(full & ~np.append(full[1:], False))
            charged_ah = (1e-12 - found.out_ah[start:stop].clip(max=0)).cumsum()
            out_ah -= np.interp(charged_ah, charged_ah[anchors], out_ah[anchors])
        yield Stretch(log[start:stop], out_ah, bool(full.any()))
