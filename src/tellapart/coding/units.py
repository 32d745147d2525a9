"""Coders of one layer of logistic units, h = sigm(xW + c): RBMs and autoencoders.

Both learn on data that is centred and scaled to a mean variance of 1, except a binary RBM. The
scaling is then folded into the weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tellapart.coding.coder import Coder
from tellapart.core.arrays import Floats
from tellapart.core.checks import (
    check_choice,
    check_count,
    check_floats,
    check_number,
    check_positive,
)
from tellapart.core.errors import TellapartError

_BATCH = 256


def logistic(values: Floats) -> Floats:
    """Return sigm of the values, in their place."""
    np.exp(np.negative(values, out=values).clip(-60, 60, out=values), out=values)
    values += 1
    return np.reciprocal(values, out=values)


@dataclass(eq=False, repr=False, kw_only=True)
class UnitCoder(Coder):
    sparsity: float | None = 0.05
    beta: float = 3.0
    steps: int = 2000
    learning_rate: float = 0.003
    bias_: Floats = field(init=False)

    pooling = "mean"

    def check(self) -> None:
        super().check()
        check_count("steps", self.steps)
        check_number("beta", self.beta)
        check_positive("learning_rate", self.learning_rate)
        if self.sparsity is not None:
            check_number("sparsity", self.sparsity, 1e-4, 0.999)

    def check_learned(self, features: int) -> None:
        super().check_learned(features)
        check_floats("bias_", self.bias_, self.atoms)

    def encode(self, X: Floats) -> Floats:
        activations = X @ self.dictionary_.T
        activations += self.bias_
        return logistic(activations)

    def _learn(self, X: Floats) -> None:
        mean, scale = self._scaling(X)
        rows, random = (X - mean) * scale, np.random.default_rng(self.random_state)
        parameters = self._start(rows, random)
        first, second = ([np.zeros_like(part) for part in parameters] for _ in range(2))
        for step, batch in enumerate(_batches(rows, self.steps, random), 1):
            # Adam (Kingma and Ba 2015), with a rate that falls to zero.
            rate = self.learning_rate * min(1, 2 - 2 * (step - 1) / self.steps)
            rate *= (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            gradients = self.gradients(parameters, batch, random)
            for part, gradient, slope, square in zip(
                parameters, gradients, first, second, strict=True
            ):
                slope += 0.1 * (gradient - slope)
                square += 0.01 * (gradient * gradient - square)
                part -= rate * slope / (np.sqrt(square) + 1e-8)
        if not all(np.isfinite(part).all() for part in parameters):
            raise TellapartError(
                f"Learning diverged: lower the learning_rate of {self.learning_rate:g}."
            )
        self.dictionary_ = parameters[0] * scale
        self.bias_ = parameters[1] - self.dictionary_ @ mean

    def gradients(
        self, parameters: list[Floats], X: Floats, random: np.random.Generator
    ) -> list[Floats]:
        raise NotImplementedError

    def _pull(self, hidden: Floats) -> Floats | float:
        """Return the slope of beta·KL(sparsity ‖ mean h) in each unit's mean activation."""
        if (target := self.sparsity) is None:
            return 0.0
        activity = hidden.mean(axis=0).clip(1e-6, 1 - 1e-6)
        return self.beta * ((1 - target) / (1 - activity) - target / activity)

    def _scaling(self, X: Floats) -> tuple[Floats, float]:
        return X.mean(axis=0, dtype=np.float64).astype(X.dtype), (
            float(X.var(axis=0).mean()) or 1
        ) ** -0.5

    def _start(self, X: Floats, random: np.random.Generator) -> list[Floats]:
        """Return the weights (atoms, features), the units' biases, and the features' biases."""
        weights = random.normal(0, 0.3 / X.shape[1] ** 0.5, (self.atoms, X.shape[1]))
        bias = 0 if self.sparsity is None else np.log(self.sparsity / (1 - self.sparsity))
        return [
            part.astype(X.dtype)
            for part in (weights, np.full(self.atoms, bias), np.zeros(X.shape[1]))
        ]


def _batches(X: Floats, count: int, random: np.random.Generator) -> Iterator[Floats]:
    return (
        X if len(X) <= _BATCH else X[random.integers(len(X), size=_BATCH)] for _ in range(count)
    )


@dataclass(eq=False, repr=False, kw_only=True)
class RbmCoder(UnitCoder):
    """One step of contrastive divergence (Hinton 2002), with the autoencoder's sparsity term."""

    visible: str = "gaussian"
    noise: float = 0.7

    def check(self) -> None:
        super().check()
        check_choice("visible", self.visible, ("gaussian", "binary"))
        check_positive("noise", self.noise)

    def gradients(
        self, parameters: list[Floats], X: Floats, random: np.random.Generator
    ) -> list[Floats]:
        weights, hidden_bias, visible_bias = parameters
        on = logistic(X @ weights.T + hidden_bias)
        dreamt = (random.random(on.shape, np.float32) < on).astype(X.dtype) @ weights + visible_bias
        if self.visible == "binary":
            dreamt = (random.random(X.shape) < logistic(dreamt)).astype(X.dtype)
        else:
            dreamt += random.standard_normal(X.shape, np.float32)
        again = logistic(dreamt @ weights.T + hidden_bias)
        # The data's own term, and the pull towards sparsity, both act through the data.
        on -= self._pull(on) * on * (1 - on)
        return [
            (again.T @ dreamt - on.T @ X) / len(X),
            (again - on).mean(axis=0),
            (dreamt - X).mean(axis=0),
        ]

    def _scaling(self, X: Floats) -> tuple[Floats, float]:
        if self.visible == "gaussian":
            mean, scale = super()._scaling(X)
            return mean, scale / self.noise
        if X.min() < 0 or X.max() > 1:
            raise TellapartError("Binary visible units need values from 0 to 1. Use gaussian ones.")
        return np.zeros_like(X[0]), 1.0


@dataclass(eq=False, repr=False, kw_only=True)
class AutoencoderCoder(UnitCoder):
    """Minimises mean ½‖hV + b − x‖² + decay·(ΣW² + ΣV²) + beta·Σ KL(sparsity ‖ mean h)."""

    beta: float = 10.0
    learning_rate: float = 0.01
    decay: float = 0.01

    def check(self) -> None:
        super().check()
        check_number("decay", self.decay)

    def gradients(
        self, parameters: list[Floats], X: Floats, random: np.random.Generator
    ) -> list[Floats]:
        encoder, hidden_bias, visible_bias, decoder = parameters
        hidden = logistic(X @ encoder.T + hidden_bias)
        errors = (hidden @ decoder + visible_bias - X) / len(X)
        back = errors @ decoder.T
        back += self._pull(hidden) / len(X)
        back *= hidden
        back *= 1 - hidden
        return [
            back.T @ X + 2 * self.decay * encoder,
            back.sum(axis=0),
            errors.sum(axis=0),
            hidden.T @ errors + 2 * self.decay * decoder,
        ]

    def _start(self, X: Floats, random: np.random.Generator) -> list[Floats]:
        parameters = super()._start(X, random)
        return [*parameters, parameters[0].copy()]
