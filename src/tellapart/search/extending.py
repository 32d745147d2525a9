"""Training a run again as it was trained, with more images or classes."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tellapart.core.errors import TellapartError, TooFewError
from tellapart.core.files import json_bytes
from tellapart.data.dataset import Dataset
from tellapart.data.names import counted, some
from tellapart.data.supplies import Supply
from tellapart.model.model import Model
from tellapart.search.choosing import methods_of
from tellapart.search.ledger import Ledger
from tellapart.search.network_menu import NETWORKS
from tellapart.search.normal import usual_rate
from tellapart.search.options import Options
from tellapart.search.state import State, asked_for


def same_options(model: Model, state: State) -> Options:
    """Return the options that fit the model's kind of head to its views again, with no search."""
    conversion, notes = model.members[0].extractor.conversion, state.notes
    kept = notes.get("options") or {"backbone": model.backbone, "bands": conversion.bands}
    settings: dict[str, Any] = {
        name: tuple(one) if isinstance(one, list) else one for name, one in kept.items()
    }
    options = Options(
        **settings,
        find_groups=notes.get("finds_groups", True),
        combine=notes.get("combine", "mean"),
    )
    options = options if model.backbone else replace(options, backbone=None)
    if model.task == "classes":
        options = replace(options, fast=False)
    if model.method:
        options = replace(options, methods=(model.method,))
        has_network = any(method.is_network for method in methods_of(options)[0])
        return options if has_network else replace(options, budget=None)
    methods = () if model.task == "normal-only" else ("ridge",)
    return replace(options, methods=methods, size=conversion.size, budget=None)


def goes_on(state: State, supply: Supply, dataset: Dataset, options: Options) -> bool:
    """Say whether a run would only be continued: the same images and settings, and more time."""
    notes, asked = state.notes, json.loads(json_bytes(asked_for(options, [supply])))
    if options.budget is None or options.methods or not notes.get("was_searched"):
        return False
    before = notes["options"]["budget"] or 0
    has_more_time = options.budget > before or (notes["interrupted"] and options.budget == before)
    settled = ["budget"] + ["positive"] * (options.positive is None)
    asked["options"] |= {name: notes["options"][name] for name in settled}
    images = {(row.name, "|".join(row.labels)) for row in dataset.rows}
    return (
        has_more_time
        and all(notes[name] == value for name, value in asked.items())
        and all((image["path"], image["label"]) in images for image in notes["training"])
    )


def has_met(old: Model, tried: Sequence[str]) -> bool:
    """Say whether a search has tried each part of an earlier model, or a costlier form of it."""

    def kind(name: str) -> tuple[str, int]:
        if plain := re.fullmatch(r"ridge:size=(\d+)", name):
            return "default", int(plain[1])
        word = re.split("[:+]", name)[0]
        return name if word == "ridge" else "network" if word in NETWORKS else word, 0

    met = list(map(kind, tried))
    parts = old.method or f"ridge:size={old.members[0].extractor.conversion.size}"
    return all(
        any(other == word and size >= least for other, size in met)
        for word, least in map(kind, parts.split(" & "))
    )


def note_changes(model: Model, state: State, dataset: Dataset) -> Dataset:
    """Say what is new, or raise if a class would be lost."""
    before = {image["path"] for image in state.notes["training"]}
    trained = dataset.split("train", "val")
    own = [] if model.task == "normal-only" else model.names
    if lost := [name for name in own if name not in trained.counts]:
        raise TellapartError(
            f"The run's images of {some(lost)} are no longer in {state.data}. Say where they are "
            "with --data, or train anew."
        )
    now = {row.name for row in trained.rows}
    classes = [name for name in trained.counts if own and name not in own]
    return dataset.noting(
        f"Added {counted(len(now - before), 'training image')}"
        + f", and the classes {some(classes)}" * bool(classes)
        + f"; {len(before - now):,} of the earlier ones are gone" * bool(before - now)
        + "."
    )


def deciding_as(old: Model, new: Model, ledger: Ledger) -> Model:
    """Ask of the new model what `decide` had asked of the old one, as far as that can be."""
    if old.task == "multi-label":
        assert old.baseline is not None
        assert old.decision.set_floors is not None
        floors = zip(old.names, old.decision.set_floors, old.baseline.gains, strict=True)
        for name, floor, first in floors:
            new = new if floor == first else new.decide(positive=name, threshold=float(floor))
    elif settings := _asked_of(old, ledger, has_new_classes=new.names != old.names):
        try:
            new = new.decide(**settings)
        except TooFewError as error:
            ledger.note(f"The earlier settings of `decide` could not be kept. {error}")
    # A rate that is merely the least that few images allowed was never asked for.
    if (
        old.novelty
        and new.novelty
        and old.novelty.false_alarms != 1 / (len(old.novelty.familiar) + 1)
    ):
        new = replace(new, novelty=new.novelty.at_rate_if_possible(old.novelty.false_alarms))
    return new


def _asked_of(model: Model, ledger: Ledger, *, has_new_classes: bool) -> dict[str, Any]:
    policy = model.policy
    settings = {name: value for name, value in vars(policy).items() if value is not None}
    if policy.positive is not None:
        settings["positive"] = model.names[policy.positive]
    if model.task == "normal-only" and model.evidence and not policy.confidence:
        if policy.false_alarms == usual_rate(len(set(model.evidence.groups))):
            del settings["false_alarms"]  # More images may allow a lower one.
    elif has_new_classes and (lapsed := [key for key in ("costs", "priors") if key in settings]):
        ledger.note(
            f"The {' and '.join(lapsed)} lack the new classes. Give them to `decide` again."
        )
        settings = {name: value for name, value in settings.items() if name not in lapsed}
    return settings
