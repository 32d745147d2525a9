"""Laying figures out as line charts."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tellapart.audit.fragility import SEVERITIES
from tellapart.evaluation.intervals import Rate
from tellapart.evaluation.reliability import Reliability

_TRAINING = {
    "Loss": {"training": "loss", "held-out": "validation_loss"},
    "Accuracy, %": {"held-out": "validation_accuracy"},
}
_PERCENT = [0.0, 25, 50, 75, 100]
_RADIUS = 2.2

Series = Mapping[str, Sequence[tuple[float, ...]]]
"""Each line's points: x, y and, if it is not the usual one, the radius."""


class Line(NamedTuple):
    kind: str
    points: list[tuple[float, float, float]]


class Chart(NamedTuple):
    """Places are in the units of the drawing, from its top left."""

    title: str
    x_title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width: int = 310
    height: int = 170


def training_charts(curve: Sequence[Mapping[str, Any]]) -> list[Chart]:
    made = []
    for title, keys in _TRAINING.items():
        factor = 100 if "%" in title else 1
        series = {
            kind: [
                (point["epoch"], factor * point[key]) for point in curve if point[key] is not None
            ]
            for kind, key in keys.items()
        }
        if values := [value for points in series.values() for _, value in points]:
            ticks = _ticks(0, curve[-1]["epoch"]), _ticks(min(values), max(values))
            made.append(_chart(title, "epochs", series, *ticks))
    return made


def growth_chart(growth: Mapping[str, Any]) -> Chart:
    sizes, scores = growth["images"], [100 * score for score in growth["accuracy"]]
    ticks = _ticks(0, sizes[-1]), _ticks(min(scores), max(scores))
    series = {"held-out": list(zip(sizes, scores, strict=True))}
    return _chart("Accuracy, %", "training images", series, *ticks)


def speed_chart(candidates: Sequence[Mapping[str, Any]]) -> Chart | None:
    """Plot accuracy against speed, on a logarithmic axis. An average that is kept comes last."""
    timed = [one for one in candidates if one.get("images_per_second") and one["score"] is not None]
    if len(timed) < 2:
        return None
    kept = next((one for one in timed if one["weight"] == 1), timed[-1])
    speeds = [math.log10(one["images_per_second"]) for one in timed]
    places = [(x, 100 * one["score"]) for x, one in zip(speeds, timed, strict=True)]
    series: Series = {"tried": places, "kept": [(*places[timed.index(kept)], 2 * _RADIUS)]}
    decades = range(math.floor(min(speeds)) - 1, math.ceil(max(speeds)) + 1)
    steps = (1,) if len(decades) > 5 else (1, 3) if len(decades) > 4 else (1, 2, 5)
    marks = [decade + math.log10(step) for decade in (*decades, decades.stop) for step in steps]
    xs = marks[bisect_left(marks, min(speeds)) - 1 : bisect_right(marks, max(speeds)) + 1]
    scores = [score for _, score in places]
    chart = _chart("Accuracy, %", "images per second", series, xs, _ticks(min(scores), max(scores)))
    labels = [f"{float(f'{10**x:.1g}'):g}" for x in xs]
    ticks = [(place, label) for (place, _), label in zip(chart.x_ticks, labels, strict=True)]
    return chart._replace(x_ticks=ticks)


def silhouette_chart(silhouettes: Mapping[int, float]) -> Chart:
    ticks = (
        _ticks(0, max(silhouettes)),
        _ticks(min(0, *silhouettes.values()), max(silhouettes.values())),
    )
    return _chart("Silhouette", "clusters", {"held-out": list(silhouettes.items())}, *ticks)


def reliability_chart(reliability: Reliability) -> Chart:
    most = max(one.images for one in reliability.bins)
    points = [
        (100 * one.confidence, 100 * one.accuracy, 1.2 + 5 * math.sqrt(one.images / most))
        for one in reliability.bins
    ]
    series: Series = {"ideal": [(0, 0, 0), (100, 100, 0)], "observed": points}
    return _chart("Accuracy, %", "confidence, %", series, _PERCENT, _PERCENT)


def robustness_chart(kind: str, scores: Sequence[Rate]) -> Chart:
    pairs = list(zip(SEVERITIES, scores, strict=True))
    band = [(x, 100 * one.low, 0.0) for x, one in pairs] + [
        (x, 100 * one.high, 0.0) for x, one in pairs[::-1]
    ]
    series: Series = {"interval": band, "accuracy": [(x, 100 * one.value) for x, one in pairs]}
    return _chart(f"{kind.capitalize()}, %", "severity", series, list(SEVERITIES), _PERCENT)


def _chart(title: str, x_title: str, series: Series, xs: list[float], ys: list[float]) -> Chart:
    chart = Chart(title, x_title, [], [], [])

    def across(x: float) -> float:
        return round(chart.width * (x - xs[0]) / (xs[-1] - xs[0]), 1)

    def down(y: float) -> float:
        return round(chart.height * (ys[-1] - y) / (ys[-1] - ys[0]), 1)

    return chart._replace(
        lines=[
            Line(kind, [(across(x), down(y), round([*r, _RADIUS][0], 1)) for x, y, *r in points])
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
