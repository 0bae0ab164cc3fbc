"""Numbers and times for people."""

from decimal import Decimal

from meritnet.protocol.text import counted, rounded

RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float | None) -> str:
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    return rounded(value).replace("-", "−")


def term(value: float) -> str:
    """With enough digits that a reader who repeats the sum gets its result."""
    return (f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}").replace("-", "−")


def tick(value: float) -> str:
    """For an axis: in plain digits, as far as they can be counted at a glance."""
    if value == 0 or 1e-7 <= abs(value) < 1e10:
        return f"{Decimal(f'{value:.10g}'):,f}".replace("-", "−")
    digits, power = f"{value:.6e}".split("e")
    return f"{tick(float(digits))}×10{str(int(power)).translate(RAISED)}"


def percent_tick(share: float) -> str:
    return f"{tick(100 * share)}%"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}" if value < 0.1 else f"p = {value:.2f}"


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def share(value: float) -> str:
    """Rounded down, so that one gap does not show as 100%."""
    return "100%" if value == 1 else f"{int(1000 * value + 1e-9) / 10:.1f}%"


def countdown(seconds: float) -> str:
    minutes, rest = divmod(int(seconds + 0.999), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def moment(timestamp: str) -> str:
    return timestamp.replace("T", " ").removesuffix("Z")


def span(seconds: float) -> str:
    """Roughly."""
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(round(seconds), "second")
