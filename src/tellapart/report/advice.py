"""The verdict in plain words, and what to do next, from a run's summary."""

from collections.abc import Iterator
from typing import Any

from tellapart.data.names import counted, some
from tellapart.report.text import percent
from tellapart.search.summary import Summary

_UNMEASURED = {
    "words": "This model knows its classes by words alone. Its accuracy is unmeasured.",
    "normal-only": "It has seen only normal images. How many faults it finds is unmeasured.",
}
_FEW = 20
_SHOWS, _MATTERS = 0.005, 0.02
_WIDE, _WORTH_MORE_IMAGES, _MANY_UNFAMILIAR = 0.1, 0.005, 0.2


def verdict(summary: Summary) -> list[str]:
    estimate, test = summary.get("estimate_details"), summary["test_details"]
    if not (details := test or estimate):
        return [
            _UNMEASURED.get(
                summary["task"], "Nothing can be said yet of how well this model will do."
            )
        ]
    value, low, high = (round(100 * x) for x in details["headline"].values())
    metric, positive = details["metric"], summary["decision"]["positive"]
    if metric == "auc":
        rank = (
            f"an image of {positive} above another" if positive else "a class's images above others"
        )
        claim = f"rank {rank} about {value} times in 100"
    elif metric.startswith("recall"):
        alarms = float(metric.partition("@")[2])
        claim = f"find about {value} in 100 images of {positive}, at {100 * alarms:g}% false alarms"
    else:
        of_each = " of each class, on average" * (metric == "balanced-accuracy")
        claim = f"get about {value} in 100 right{of_each}"
    said = [f"On new images like these, expect it to {claim}; probably between {low} and {high}."]
    if _is_guessing(details):
        said.append("That is not clearly better than guessing.")
    if raised := flattery(summary, _MATTERS):
        said.append(f"Many training images are related to one another. {raised}")
    if _falls_short(summary):
        said.append("The test images score clearly below the estimate from training.")
    if summary.get("shortcuts"):
        said.append("It may rest on a shortcut, which would not last.")
    return said


def next_steps(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield each piece of advice with its command, or with an empty one."""
    estimate, test = summary.get("estimate_details"), summary["test_details"]
    if not (test or estimate) and summary["task"] in _UNMEASURED:
        yield "Measure it on some labelled images.", "tellapart evaluate RUN DATA"
        yield "Or correct its answers, and train on those.", "tellapart label DIR --model RUN"
        return
    if not (details := test or estimate):
        yield "Add images, so that each class has several independent ones, and train again.", ""
        return
    if cues := [shortcut["cue"] for shortcut in summary.get("shortcuts", [])]:
        yield f"Make the images' {' and '.join(cues)} alike in all classes, and train again.", ""
    if _falls_short(summary) or (details["unfamiliar"] or 0) > _MANY_UNFAMILIAR:
        yield "The test images differ from the training images. Add some like them to training.", ""
    if flattery(summary, _MATTERS) and "related views" in summary["grouping"]["found"]:
        advice = "Name the videos, patients or parts. Those found here may be incomplete."
        yield advice, "tellapart train DATA --groups REGEX"
    if count := summary.get("suspect_labels"):
        yield (
            f"Review {counted(count, 'label')} that may be wrong.",
            "tellapart inspect DATA -o DIR",
        )
    if more_time(summary):
        advice = "More time would probably help: it lets the search try other methods."
        yield advice, f"tellapart train DATA -o RUN --budget {summary['search']['budget']}"
    if growth := summary.get("growth"):
        if growth["doubling_gain"] >= _WORTH_MORE_IMAGES:
            gain = f"{100 * growth['doubling_gain']:.1f}"
            yield f"More images would help: twice as many should add about {gain} points.", ""
        elif details["accuracy"]["value"] < 1 - _MATTERS:
            yield (
                "More images of this kind would add little. Check the labels, or try another "
                "method.",
                "",
            )
    elif _has_few_images(summary) and details["accuracy"]["value"] < 1 - _MATTERS:
        yield "The classes have few images each, so more will probably help.", ""
    weak = [row for row in details["classes"] if _lags(row, details)]
    if weak := sorted(weak, key=lambda row: row["recall"]["value"]):
        names = some((f"{row['name']} ({percent(row['recall']['value'])})" for row in weak), 3)
        yield f"Look at the mistakes of the classes that are found least often: {names}.", ""
    if details["headline"]["high"] - details["headline"]["low"] > _WIDE:
        more = details["more_images_needed"]["0.02"]
        yield (
            f"The score is uncertain. To know it within 2 points takes about {more:,} more images.",
            "",
        )
    if details["detection"] and summary["decision"]["threshold"] is None:
        advice = "If a miss and a false alarm are not equally bad, set a threshold."
        yield advice, "tellapart decide RUN --recall 0.9"
    if not test:
        yield (
            "Confirm the score on images from where it will be used.",
            "tellapart evaluate RUN DATA",
        )
    elif summary["task"] == "normal-only" and not _is_guessing(details):
        yield "Use it, and look where it points.", "tellapart predict RUN IMAGES --heat-maps DIR"
    elif summary["task"] == "words":
        yield (
            "To do better, correct its answers and train on those.",
            "tellapart label DIR --model RUN",
        )
    elif not _is_guessing(details):
        yield (
            "Use it, and review the images that it flags as unfamiliar.",
            "tellapart predict RUN IMAGES",
        )


def more_time(summary: Summary) -> str | None:
    if budget := (summary.get("search") or {}).get("budget"):
        return f"More time would probably help. To search on, repeat this with --budget {budget}."
    return None


def _has_few_images(summary: Summary) -> bool:
    counts = summary.get("counts", {}) if summary["task"] == "classes" else {}
    return bool(sum(counts.values()) < _FEW * len(counts))


def _is_guessing(details: dict[str, Any]) -> bool:
    classes = sum(row["images"] > 0 for row in details["classes"])
    return classes > 1 and details["balanced_accuracy"]["low"] <= 1 / classes


def flattery(summary: Summary, least: float = _SHOWS) -> str | None:
    """Say what ignoring the groups that were found would do to the estimate, if it is that much."""
    grouping = summary.get("grouping", {})
    grouped, ungrouped = grouping.get("accuracy"), grouping.get("ungrouped_accuracy")
    if grouped is None or ungrouped is None or ungrouped - grouped < least:
        return None
    return (
        f"Taken as independent, related images would raise the accuracy from {percent(grouped)} to "
        f"{percent(ungrouped)}."
    )


def _falls_short(summary: Summary) -> bool:
    estimate, test = summary.get("estimate"), summary["test"]
    return bool(estimate and test and test["high"] < estimate["low"])


def _lags(row: dict[str, Any], details: dict[str, Any]) -> bool:
    return bool(row["recall"] and row["recall"]["high"] < details["balanced_accuracy"]["value"])
