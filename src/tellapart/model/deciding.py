"""Changing how a trained model decides."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.errors import TellapartError
from tellapart.evaluation.novelty import FALSE_ALARMS
from tellapart.evaluation.policy import Policy
from tellapart.model.evidence import Baseline, Evidence

if TYPE_CHECKING:
    from tellapart.model.model import Model


def decided(
    model: "Model", changes: Policy, *, unfamiliar_rate: float | None = None, reset: bool = False
) -> "Model":
    """Return the model with the rule that meets its policy, after those changes."""
    if model.task == "multi-label":
        ruled = _with_label_threshold(model, changes, reset=reset)
    else:
        ruled = _with_policy(model, changes, reset=reset)
    novelty = model.novelty
    if unfamiliar_rate is not None:
        if novelty is None:
            raise TellapartError(
                "This model file cannot tell unfamiliar images; one trained on labelled images can."
            )
        novelty = novelty.at_rate(unfamiliar_rate)
    elif reset and novelty:
        novelty = novelty.at_rate_if_possible(FALSE_ALARMS)
    return replace(ruled, novelty=novelty)


def check_has_priors(model: "Model") -> None:
    if model.task in ("multi-label", "normal-only"):
        raise TellapartError(f"A {model.task} model has no probabilities that priors could change.")


def _with_label_threshold(model: "Model", changes: Policy, *, reset: bool) -> "Model":
    given = {name for name, value in vars(changes).items() if value is not None}
    if given not in (set(), {"positive", "threshold"}):
        raise TellapartError(
            "With several labels per image, give a threshold, and its label as the positive class."
        )
    changes.check(len(model.classes))
    baseline = model.baseline if reset else None
    floors = np.array(baseline.gains if baseline else model.decision.set_floors)
    if given:
        floors[changes.positive] = changes.threshold
    return replace(model, decision=replace(model.decision, set_floors=floors))


def _with_policy(model: "Model", changes: Policy, *, reset: bool) -> "Model":
    count = len(model.classes)
    if changes.priors is not None or changes.costs is not None:
        check_has_priors(model)
    baseline = model.baseline or Baseline(model.calibration.priors, model.decision.gains)
    policy = (Policy(model.policy.positive) if reset else model.policy).updated(changes)
    policy = policy.aimed(baseline.priors)
    policy.check(count)
    if model.evidence is None and (policy.recall or policy.false_alarms or policy.coverage):
        raise TellapartError(
            "This model file holds no held-out scores to set a threshold by. Give it labelled "
            "images with `tellapart decide --on`, or train again."
        )
    evidence = model.evidence or Evidence(np.empty((0, count)), *np.empty((2, 0), np.intp))
    calibration = model.calibration.for_priors(
        baseline.priors if policy.priors is None else policy.priors
    )
    decision = policy.decision(
        baseline.gains, calibration(evidence.scores), evidence.truth, evidence.groups, model.names
    )
    return replace(
        model,
        calibration=calibration,
        decision=decision,
        policy=policy,
        baseline=baseline,
        metric=replace(model.metric, positive=policy.positive),
    )
