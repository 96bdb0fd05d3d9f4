"""Numbers and lists as a report words them."""

from collections.abc import Iterable


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return "none"
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return number + unit if unit == "%" else f"{number} {unit}"


def days(value: float) -> str:
    return amount(value, "days") + (f" ({value / 365.25:.1f} years)" if value >= 365.25 else "")


def share(part: float, whole: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{10_000 * part // whole / 100:g}%" if whole else "none"


def causes(lost: dict[str, int]) -> str:
    by_count = sorted(lost.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in by_count if count)


def capital(text: str) -> str:
    """With a capital first letter, unless that is the µ of a unit."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[str]) -> str:
    """Such as `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
