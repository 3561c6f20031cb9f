"""Text fields as numbers and times. NaN is an empty field, and infinity one that is garbled."""

import math
import re
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.samples import Floats
from cellpulse.sources.tables.table import Column

DAY_S = 86400.0

_MOMENT = re.compile(
    r"\s*(?P<day>.*?)[\sT,_]*(?<![\d:])(?P<h>\d+):(?P<m>\d\d?)"
    r"(?::(?P<s>\d+(?:[.,]\d*)?(?:e-\d+)?)(?::(?P<ms>\d{1,3}))?)?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|utc|(?P<zone>[+-]\d\d):?(?P<zone_m>\d\d)?)?\s*",
    re.IGNORECASE,
)
_DAYS = re.compile(r"(\d+)\s*(?:d|days?|[.-])", re.IGNORECASE)
_DATE_FORMS = [
    *(f"{year} %m %d" for year in ("%Y", "%y")),
    *(
        f"{day} {year}"
        for day in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
        for year in ("%Y", "%y")
    ),
]
_LONGEST_MOMENT = 60


def numbers(column: Column) -> Floats:
    """A comma is taken for a decimal mark, so call `check_marks` too."""
    if isinstance(column, np.ndarray):
        return column
    try:
        values = np.array(column, float)
    except ValueError:
        return np.array([number(text) for text in column], float)
    return np.where(np.isinf(values), np.nan, values)


def number(text: str) -> float:
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        garbled = any(map(str.isdigit, text)) and not text.lstrip().startswith("#")  # #DIV/0!
        return math.inf if garbled else math.nan
    return value if math.isfinite(value) else math.nan


def check_marks(texts: Iterable[str]) -> None:
    """Of the numbers of one table: where both marks occur, one of them groups thousands."""
    joined = "".join(texts)
    if "," in joined and "." in joined:
        raise CellpulseError(
            "Its numbers have both points and commas. Save it without thousands separators."
        )


def time_of_day_s(text: str) -> float:
    """Of a date and time, without having to tell the day from the month."""
    found = _MOMENT.fullmatch(text[:_LONGEST_MOMENT])
    return _clock_s(found) if found and found["day"] else math.nan


def _clock_s(found: re.Match[str]) -> float:
    _, hours, minutes, seconds, milliseconds, half, zone, zone_minutes = found.groups()
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    clock_s = 3600.0 * hour + 60 * int(minutes) + float((seconds or "0").replace(",", "."))
    if zone:
        clock_s -= math.copysign(3600 * abs(int(zone)) + 60 * int(zone_minutes or 0), float(zone))
    return clock_s + int(milliseconds or 0) / 1000


class Times:
    """A column of durations (1d 02:03:04.5) as seconds, or of dates as seconds since the first."""

    def __init__(self) -> None:
        self._dated: bool | None = None
        self._first_clock_s = 0.0
        self._day, self._day_s = "", 0.0
        self._ordinals: dict[str, int] = {}  # of the latest day, by each form that still fits

    def seconds(self, column: Column) -> Floats:
        return np.array([self._seconds(str(text)) for text in column], float).round(6)

    def _seconds(self, text: str) -> float:
        found = _MOMENT.fullmatch(text[:_LONGEST_MOMENT])
        if found is None:
            if self._dated and self._readings(text.strip()):  # spreadsheets drop a midnight's time
                return self._seconds(f"{text} 0:00")
            return math.nan if math.isnan(number(text)) else math.inf
        day, clock_s = found["day"], _clock_s(found)
        days = _DAYS.fullmatch(day) if day and not self._dated else None
        if days or not day:
            if self._dated or not (found["s"] or found["half"]):  # 12:34 may be minutes or hours
                return math.inf
            self._dated = False
            return clock_s + (DAY_S * int(days[1]) if days else 0.0)
        if day != self._day and not self._turn_to(day):
            return math.inf
        if not self._dated:
            self._dated, self._first_clock_s = True, clock_s
        return self._day_s + clock_s - self._first_clock_s

    def _readings(self, day: str) -> dict[str, int]:
        words, ordinals = " ".join(re.findall(r"[^\W_]+", day)), {}
        for form in self._ordinals or _DATE_FORMS:
            try:
                ordinals[form] = datetime.strptime(words, form).toordinal()
            except ValueError:
                continue
        return ordinals

    def _turn_to(self, day: str) -> bool:
        """From 01/02 to 02/02 is a day or a month. A log that goes on the next day settles it."""
        ordinals = self._readings(day)
        if not ordinals or self._dated is False:
            return False
        steps = {
            form: ordinals[form] - self._ordinals.get(form, ordinals[form]) for form in ordinals
        }
        nearest = min(steps.values(), key=abs)
        if abs(nearest) > 1 and len(set(steps.values())) > 1:
            raise CellpulseError(
                f"From {self._day} to {day}, the day cannot be told from the month. "
                "Write the dates as 2027-01-31 23:59:59."
            )
        self._ordinals = {form: ordinals[form] for form in ordinals if steps[form] == nearest}
        self._day, self._day_s = day, self._day_s + DAY_S * nearest
        return True
