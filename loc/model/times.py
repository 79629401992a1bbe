"""Read the time at which something occurred, and write its day for a model."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from library_of_context.model.errors import InputError

DAY_SECONDS = 24 * 60 * 60
_DAYS_REMEMBERED = 4096  # cached dates, for eleven years; most recalled passages need one
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)


def moment(text: str | None, now: float) -> tuple[float, int]:
    """Unix seconds and UTC offset. A time with no zone is local time."""
    try:
        when = (
            datetime.fromtimestamp(now, UTC).astimezone()
            if text is None
            else datetime.fromisoformat(text)
        )
        when = when if when.tzinfo else when.astimezone()
        return when.timestamp(), int((when.utcoffset() or timedelta()).total_seconds())
    except (ValueError, OverflowError, OSError):
        raise InputError(
            "`occurred_at` must be a datetime or ISO 8601 text, such as 2025-03-14T09:30:00Z."
        ) from None


def day_at(seconds: float, utc_offset: int) -> int:
    """The day that the speaker's own calendar showed, counted from 1970."""
    return int((seconds + utc_offset) // DAY_SECONDS)


@lru_cache(_DAYS_REMEMBERED)
def date_of(day: int) -> str:
    """The same in every locale, as prompts must be."""
    date = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=day)
    return f"{_WEEKDAYS[date.weekday()]} {date.day} {MONTHS[date.month - 1]} {date.year}"
