"""A line plot of rates, as inline SVG."""

from collections.abc import Sequence

from markupsafe import Markup

COLOURS = ("#2563eb", "#d97706", "#059669", "#9333ea")
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 210, 44, 40, 30, 26


def plot(labels: Sequence[str], series: dict[str, Sequence[float | None]], low: float = 0) -> Markup:
    """Values run from `low` to 1. None is a point with no data."""

    def x(index: int) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (index / (len(labels) - 1) if len(labels) > 1 else 0.5)

    def y(value: float) -> float:
        return TOP + (HEIGHT - TOP - BOTTOM) * (1 - value) / (1 - low)

    text = Markup('<text x="{:.0f}" y="{:.0f}" text-anchor="{}" fill="{}">{}</text>').format
    parts = []
    for value in (low, (low + 1) / 2, 1):
        parts.append(Markup('<path d="M{} {:.0f}H{}" stroke="#8884"/>').format(LEFT, y(value), WIDTH - RIGHT))
        parts.append(text(LEFT - 8, y(value) + 4, "end", "#888", f"{value:.0%}"))
    for index in sorted({0, len(labels) // 2, len(labels) - 1}) if labels else ():
        parts.append(text(x(index), HEIGHT - 6, "middle", "#888", labels[index]))
    for number, (colour, (name, values)) in enumerate(zip(COLOURS, series.items(), strict=False)):
        points = [
            (x(i), y(value), f"{labels[i]}: {value:.0%}")
            for i, value in enumerate(values)
            if value is not None
        ]
        line = " ".join(f"{px:.1f},{py:.1f}" for px, py, _ in points)
        parts.append(
            Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>').format(line, colour)
        )
        dot = Markup('<circle cx="{1:.1f}" cy="{2:.1f}" r="3" fill="{0}"><title>{3}</title></circle>')
        parts += (dot.format(colour, *point) for point in points)
        parts.append(text(LEFT + 150 * number, 14, "start", colour, f"● {name}"))
    frame = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" role="img" aria-label="{}" '
        'font-family="sans-serif" font-size="12">{}</svg>'
    )
    return Markup(frame).format(WIDTH, HEIGHT, ", ".join(series), Markup().join(parts))
