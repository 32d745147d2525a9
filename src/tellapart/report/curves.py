"""Laying a network's learning curves out as line charts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_CHARTS = {
    "Loss": {"training": "loss", "held-out": "validation_loss"},
    "Accuracy, %": {"held-out": "validation_accuracy"},
}


class Line(NamedTuple):
    kind: str
    points: list[tuple[float, float]]


class Chart(NamedTuple):
    """Places are in the units of the drawing, from its top left."""

    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width: int = 310
    height: int = 170


def charts(curve: Sequence[Mapping[str, Any]]) -> list[Chart]:
    made = []
    for title, keys in _CHARTS.items():
        factor = 100 if "%" in title else 1
        series = {
            kind: [
                (point["epoch"], factor * point[key]) for point in curve if point[key] is not None
            ]
            for kind, key in keys.items()
        }
        if values := [value for points in series.values() for _, value in points]:
            made.append(
                _chart(
                    title, series, _ticks(0, curve[-1]["epoch"]), _ticks(min(values), max(values))
                )
            )
    return made


def _chart(
    title: str, series: Mapping[str, list[tuple[float, float]]], xs: list[float], ys: list[float]
) -> Chart:
    chart = Chart(title, [], [], [])

    def across(x: float) -> float:
        return round(chart.width * x / xs[-1], 1)

    def down(y: float) -> float:
        return round(chart.height * (ys[-1] - y) / (ys[-1] - ys[0]), 1)

    return chart._replace(
        lines=[
            Line(kind, [(across(x), down(y)) for x, y in points])
            for kind, points in series.items()
            if points
        ],
        x_ticks=[(across(x), f"{x:g}") for x in xs],
        y_ticks=[(down(y), f"{y:g}") for y in ys],
    )


def _ticks(low: float, high: float) -> list[float]:
    """Return up to about six round numbers that span the range."""
    if high - low < 1e-3:
        low, high = max(0, low - 1), max(high, 1e-3)
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= high - low - 1e-9)
    return [
        step * count for count in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)
    ]
