"""Choosing a pack's cells from the ledger, and saying what the pack comes to."""

import re
from collections import Counter

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse_host.grading.balance import balance
from cellpulse_host.grading.grades import PASSES
from cellpulse_host.grading.ledger import NOT_CHECKED, Ledger, Record

_MOST_CELLS = 5000


def parse_layout(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d{0,3})s ?(?:([1-9]\d{0,3})p)?", text.strip().lower())
    if found is None or int(found[1]) * int(found[2] or 1) > _MOST_CELLS:
        raise CellpulseError(
            f"--layout {text} is not a pack of up to {_MOST_CELLS} cells. Give 4s3p for four "
            "groups in series, each of three cells in parallel."
        )
    return int(found[1]), int(found[2] or 1)


def match(
    ledger: Ledger, layout: str, cell_type: str | None, estimates: bool
) -> list[list[Record]]:
    series, parallel = parse_layout(layout)
    cells = [each for each in ledger.latest() if each.grade in PASSES and each.capacity_ah]
    cells = [each for each in cells if cell_type in (None, each.cell_type)]
    usable = [each for each in cells if estimates or each.capacity_source != "estimated"]
    if len(types := Counter(each.cell_type for each in usable)) > 1:
        listed = ", ".join(f"{name!r} ({count})" for name, count in types.most_common(8))
        raise CellpulseError(f"A pack takes one type of cell. Choose with --type from {listed}.")
    if len(usable) < series * parallel:
        more = f", or take {len(cells) - len(usable)} more with --estimates" * (cells != usable)
        raise CellpulseError(
            f"{layout} takes {series * parallel} cells, but {len(usable)}"
            f"{f' of type {cell_type!r}' if cell_type else ''} in {ledger.path} have passed with a "
            f"measured capacity. Grade more{more}."
        )
    groups = balance(np.array([each.capacity_ah for each in usable]), series, parallel)
    return [[usable[k] for k in sorted(group)] for group in groups]


def describe(groups: list[list[Record]]) -> list[str]:
    sums_ah = [sum(each.capacity_ah or 0 for each in group) for group in groups]
    lines = []
    for number, (group, sum_ah) in enumerate(zip(groups, sums_ah, strict=True), 1):
        ohms = [each.r10_ohm for each in group if each.r10_ohm]
        resistance = (
            f", {1e3 / np.reciprocal(ohms).sum():.3g} mOhm" if len(ohms) == len(group) else ""
        )
        lines.append(f"Group {number}: {sum_ah:.4f} Ah{resistance}")
        for each in group:
            remarks = "  estimated" * (each.capacity_source == "estimated")
            remarks += f"  self-discharge {NOT_CHECKED}" * (each.self_discharge == NOT_CHECKED)
            lines.append(f"  {each.capacity_ah:.4f} Ah  {each.grade}  {each.id}{remarks}")
    spread_ah = max(sums_ah) - min(sums_ah)
    lines.append(
        f"The pack holds {min(sums_ah):.4g} Ah. Its groups differ by {spread_ah:.4f} Ah "
        f"({spread_ah / max(sums_ah):.2%}), plus the errors of the tests."
    )
    return lines
