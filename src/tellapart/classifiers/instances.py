"""Detectors for small things, learned from labels of whole images (multiple-instance learning).

An image is a bag of cells, and a detector's answer is its strongest response among them. The most
unusual cells are tried as seeds, as in MILES (Chen et al., PAMI 2006). The seeds that best tell a
class from the others are refined as in MI-SVM (Andrews et al., NeurIPS 2002), with ridge
regression: each image of the class lends its best cell, and the others their worst false alarms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, solve
from scipy.stats import rankdata

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.threads import map_quick

_SHRINKAGE = 0.01
_SEEDS, _REFINED, _KEPT = 4000, 12, 3
_AVERAGINGS, _FITS, _ALARMS, _PENALTY = 3, 3, 3, 1.0
_SURE = 0.3
"""The share of a class's images whose best cells are averaged, while a detector is still poor."""


class Whitening(NamedTuple):
    """Maps cells to a usual length of 1: (cells − mean)·matrix."""

    mean: Floats
    matrix: Floats

    @classmethod
    def of(cls, cells: Floats) -> "Whitening":
        spectrum, basis = eigh(np.cov(cells, rowvar=False))
        floor = _SHRINKAGE * spectrum.mean() or 1
        matrix = basis / np.sqrt((spectrum.clip(min=0) + floor) * len(spectrum))
        return cls(cells.mean(axis=0, dtype=np.float32), matrix.astype(np.float32))


class Bags:
    """``cells`` holds each image's (cells, width), whitened."""

    def __init__(self, cells: Sequence[Floats]) -> None:
        self._cells, each = cells, -(-_SEEDS // len(cells))
        seeds = [bag[np.argsort(-np.square(bag).sum(axis=1))[:each]] for bag in cells]
        self._seeds, every = np.vstack(seeds), np.arange(len(cells))
        self._owners = every.repeat([len(own) for own in seeds])
        self._matches = self.responses(self._seeds, every)

    def responses(self, detectors: Floats, rows: Ints) -> Floats:
        """Return (rows, detectors)."""
        return np.array(list(map_quick(lambda row: (detectors @ self._cells[row].T).max(1), rows)))

    def detectors(self, rows: Ints, is_own: Bools) -> Floats:
        """Learn from the images ``rows`` alone what marks those that are ``is_own``."""
        own, others = rows[is_own], rows[~is_own]
        seeds = np.flatnonzero(np.isin(self._owners, own))
        merit = _merit(self._matches[np.ix_(rows, seeds)], is_own)
        detectors = self._seeds[seeds[np.argsort(-merit)[:_REFINED]]]
        for _ in range(_AVERAGINGS):
            found, strength = self._best(own, detectors, 1)
            sure = np.argsort(-strength, axis=1)[:, : max(2, round(_SURE * len(own)))]
            detectors = np.take_along_axis(found, sure[:, :, None], 1).mean(axis=1)
        # Chosen before they are fitted, since a fit to chosen cells separates even noise.
        detectors = detectors[np.argsort(-_merit(self.responses(detectors, rows), is_own))[:_KEPT]]
        alarms = np.empty((len(detectors), 0, detectors.shape[1]), np.float32)
        for _ in range(_FITS):
            alarms = np.hstack([alarms, self._best(others, detectors, _ALARMS)[0]])
            found = self._best(own, detectors, 1)[0]
            detectors = np.array(list(map(_fitted, found, alarms)))
        return detectors

    def _best(self, rows: Ints, detectors: Floats, count: int) -> tuple[Floats, Floats]:
        """Return each detector's ``count`` best cells of each image, and its responses to them."""

        def best(row: int) -> Floats:
            bag, most = self._cells[row], min(count, len(self._cells[row]))
            return bag[np.argpartition(detectors @ bag.T, -most)[:, -most:]]

        cells = np.hstack(list(map_quick(best, rows)))
        return cells, np.einsum("dcw,dw->dc", cells, detectors)


def _merit(responses: Floats, is_own: Bools) -> Floats:
    """Rank the images by each column. High ranks count most: a seed finds only some marks."""
    return (rankdata(responses, axis=0)[is_own] ** 3).mean(axis=0)


def _fitted(found: Floats, alarms: Floats) -> Floats:
    spread = np.cov(found, rowvar=False, bias=True) + np.cov(alarms, rowvar=False, bias=True)
    spread += _PENALTY * (np.trace(spread) / len(spread) or 1) * np.eye(len(spread))
    weights = solve(spread, found.mean(axis=0) - alarms.mean(axis=0) / 2, assume_a="pos")
    return (weights / (np.linalg.norm(weights) or 1)).astype(np.float32)
