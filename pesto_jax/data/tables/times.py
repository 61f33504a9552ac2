"""Times in any usual spelling, as seconds since 1970, and the spelling that reads back to the same float."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from pesto_jax.data.schema import NUMBER, TEXT, Coded, Integers
from pesto_jax.data.tables.cells import UNKNOWN, trimmed
from pesto_jax.data.tables.sheet import Hints, Sheet, matches
from pesto_jax.data.tables.values import is_numeric
from pesto_jax.threads import Numbers

NANOSECONDS = pa.timestamp("ns", "UTC")
_EPOCH_RANGE = 1e8, 4.2e9  # 1973 to 2103, so that no number is in range in two units
_CLOCK = (
    r"^(?P<before>.*?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?:[\s\pZ]*(?P<half>[AaPp])\.?[Mm]\.?)?(?P<after>.*)$"
)
_DAY_AND_MONTH = r"^\D*(?P<first>\d\d?)[./-] ?(?P<second>\d\d?)[./-] ?\d\d"
_LONGEST_DATE = 200  # dateutil takes minutes over a long text
_FIX = "Write a time as 2024-03-01T18:30:00Z or in seconds since 1970, or leave the cell empty."


def times(sheet: Sheet, name: str, hints: Hints) -> Numbers:
    """A time that names no zone is in UTC."""
    cells = sheet.columns[name]
    if is_numeric(cells):
        return _from_epoch(sheet, name, cells.cast(NUMBER, safe=False).to_numpy(zero_copy_only=False))
    with suppress(pa.ArrowException):  # timestamps, or ISO 8601 throughout
        known = pc.if_else(pc.equal(cells, ""), None, cells) if cells.type == TEXT else cells
        known[:1000].cast(NANOSECONDS)  # Arrow goes on to the end after a failure, and slowly
        stamps = known.cast(NANOSECONDS)
        seconds = _seconds(*np.divmod(stamps.cast(pa.int64()).fill_null(0).to_numpy(), 10**9))
        return np.where(stamps.is_valid().to_numpy(zero_copy_only=False), seconds, np.nan)

    column = trimmed(sheet, name)
    numeric = matches(column.values, r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$")
    rounded = matches(column.values, r"^\d([.,]\d{0,8})?[eE]")
    sheet.check(name, (numeric & rounded)[column.codes], f"which was rounded as a number, and is lost. {_FIX}")
    counted = np.full(len(numeric), np.nan)
    counted[numeric] = pc.replace_substring(column.values.filter(numeric), ",", ".").cast(NUMBER).to_numpy()
    seconds = _from_epoch(sheet, name, counted[column.codes])
    written = ~numeric & ~matches(column.values, UNKNOWN)
    if written.any():
        column = Coded.of(pc.if_else(written, column.values, ""))[column.codes]
        seconds = np.where(column.codes > 0, _from_writing(sheet, name, column, hints), seconds)
    return seconds


def _seconds(whole: Integers, nanoseconds: Integers) -> Numbers:
    """One division of whole microseconds gives the nearest float, which a sum near 1970 would not."""
    return np.where(nanoseconds % 1000, whole + nanoseconds / 1e9, (whole * 10**6 + nanoseconds // 1000) / 1e6)


def _from_epoch(sheet: Sheet, name: str, counts: Numbers) -> Numbers:
    seconds = np.full(len(counts), np.nan)
    for unit in (1, 1e3, 1e6, 1e9):
        fits = (counts >= _EPOCH_RANGE[0] * unit) & (counts < _EPOCH_RANGE[1] * unit)
        seconds[fits] = counts[fits] / unit
    cause = f"which is no likely date in seconds or milliseconds since 1970. Is it a delay, or a count of days? {_FIX}"
    sheet.check(name, np.isnan(seconds) & ~np.isnan(counts), cause)
    return seconds


def _from_writing(sheet: Sheet, name: str, column: Coded, hints: Hints) -> Numbers:
    """Clocks are set aside, which leaves dateutil a few thousand distinct days to parse instead of a million times."""
    parts = pc.extract_regex(column.values, _CLOCK)
    before, hour, minute, second, fraction, half, after = (part.fill_null("") for part in parts.flatten())
    midnight = pc.binary_join_element_wise(before, after, pa.scalar("00:00", TEXT))
    days = Coded.of(pc.if_else(parts.is_valid(), midnight, column.values))[column.codes]
    day_first = _is_day_first(sheet, name, days, hints)
    starts = np.array([_midnight(day, day_first) for day in days.values.to_pylist()])[days.codes]

    hour, minute, second, fraction = (
        pc.utf8_slice_codeunits(digits, 0, 9).cast(pa.int64()).to_numpy()
        for digits in (*(pc.utf8_lpad(part, 1, "0") for part in (hour, minute, second)), pc.utf8_rpad(fraction, 9, "0"))
    )
    twelve_hour = matches(half, ".")
    impossible = (hour > np.where(twelve_hour, 12, 23)) | (minute > 59) | (second > 60)
    bad = (column.codes > 0) & (np.isnan(starts) | impossible[column.codes])
    sheet.check(name, bad, f"which is not a whole date, with a zone of UTC or an offset if it has one. {_FIX}")
    hour = np.where(twelve_hour, hour % 12 + 12 * matches(half, "[Pp]"), hour)
    clock = (hour * 3600 + minute * 60 + second)[column.codes]
    return _seconds(np.nan_to_num(starts).astype(np.int64) + clock, fraction[column.codes])


def _is_day_first(sheet: Sheet, name: str, days: Coded, hints: Hints) -> bool:
    """A date such as 25/03/2024 settles it for its whole column."""
    parts = pc.extract_regex(days.values, _DAY_AND_MONTH).flatten()
    first, second = (part.cast(pa.int64()).fill_null(0).to_numpy()[days.codes] for part in parts)
    dashed = matches(days.values, r"^\D*\d\d?-\d\d?-\d\d(\D|$)")[days.codes]
    sheet.check(name, dashed, f"which does not show which number is the year. {_FIX}")
    day_first = hints.dates == "day_first" if hints.dates else bool((first > 12).any())
    if not hints.dates and not day_first and not (second > 12).any():
        sheet.check(
            name, first != second, "which may be day/month or month/day. Give --dates=day_first or month_first."
        )
    reason = f"--dates is {hints.dates}" if hints.dates else f"{sheet.row((first > 12).argmax())} has the day first"
    sheet.check(
        name,
        (second if day_first else first) > 12,
        f"with the {'month' if day_first else 'day'} first, but {reason}. Write all dates in one order.",
    )
    return day_first


def _midnight(day: str, day_first: bool) -> float:
    """NaN for what is not a date, lacks a part of one, or names a zone such as IST, which has three meanings."""

    def zone(name: str | None, offset: int | None) -> int:
        if name and offset is None:
            raise ValueError(name)
        return offset or 0

    if len(day) > _LONGEST_DATE:
        return np.nan
    # dateutil reads GMT+1 as POSIX does, an hour behind, where people and JavaScript mean an hour ahead.
    day = re.sub(r"(GMT|UTC)(?=[+-])|\(.*\)$", "", day)
    swap = day_first and bool(re.match(_DAY_AND_MONTH, day))
    try:
        one, other = (
            parser.parse(day, default=default, dayfirst=swap, tzinfos=zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return one.replace(tzinfo=one.tzinfo or UTC).timestamp() if one == other else np.nan
    except (ValueError, ArithmeticError):
        return np.nan


def iso_8601(seconds: Numbers) -> pa.Array:
    """With no more decimals than it takes to read back the same float."""
    unknown = np.isnan(seconds)
    seconds = np.where(unknown, 0, seconds)
    whole, microseconds = np.divmod(np.rint(seconds * 1e6).astype(np.int64), 10**6)
    coarse = _seconds(whole, microseconds * 1000) == seconds
    whole = np.where(coarse, whole, np.floor(seconds).astype(np.int64))
    nanoseconds = np.where(coarse, microseconds * 1000, np.rint((seconds - whole) * 1e9).clip(max=10**9 - 1))
    stamp = pa.array(whole, pa.timestamp("s"), mask=unknown).cast(pa.string())
    fraction = pc.utf8_lpad(pa.array(nanoseconds.astype(np.int64)).cast(pa.string()), 9, "0")
    joined = pc.binary_join_element_wise(pc.replace_substring(stamp, " ", "T"), fraction, ".")
    return pc.binary_join_element_wise(pc.utf8_rtrim(pc.utf8_rtrim(joined, "0"), "."), "Z", "")
