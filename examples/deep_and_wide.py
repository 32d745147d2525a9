"""Deep against wide, built by hand and trained at equal parameters. usage: OUT.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from tellapart.nets import MLPClassifier

figure, panels = plt.subplots(1, 4, figsize=(13, 3.3), layout="constrained")


def fold(x):
    """Two ReLUs that lay [0, 1] over itself."""
    return 2 * np.maximum(x, 0) - 4 * np.maximum(x - 0.5, 0)


# m layers of two units make 2^m straight pieces; one hidden layer needs a unit for each piece.
x = np.linspace(0, 1, 2**14 + 1)
folded, square, deep, wide, layers = x, x, [], [], np.arange(1, 8)
for m in layers:
    folded = fold(folded)
    square = square - folded / 4**m
    knots = np.linspace(0, 1, 2 * m + 1)
    deep.append(np.abs(square - x**2).max())
    wide.append(np.abs(np.interp(x, knots, knots**2) - x**2).max())
    if m <= 3:
        panels[0].plot(x, folded, label=f"depth {m}", lw=1.2)
assert np.allclose(deep, 4.0 ** (-layers - 1))
panels[0].set(title="Each layer doubles the pieces", ylim=(0, 1.2), yticks=[0, 0.5, 1])
panels[0].legend(ncols=3, fontsize=8, loc="upper center")
panels[1].semilogy(2 * layers, wide, "o-", label="one layer")
panels[1].semilogy(2 * layers, deep, "o-", label="folding layers")
panels[1].set(title="Largest error in building x²", xlabel="units")
panels[1].legend()

# A chessboard repeats itself, so depth should pay, if gradient descent finds the folds.
points = np.random.default_rng(0).random((30_000, 2))
labels = np.floor(6 * points).sum(axis=1) % 2
train, new = slice(20_000), slice(20_000, None)
for panel, hidden in zip(panels[2:], [(372,), (33, 33, 33)], strict=True):
    tried = [
        MLPClassifier(hidden=hidden, steps=800, learning_rate=rate, dropout=0, batch_size=256)
        for rate in (0.005, 0.02)
    ]
    model = max(
        tried,
        key=lambda one: one.fit(points[train], labels[train]).score(points[train], labels[train]),
    )
    count = sum(weights.numel() for weights in model.network_.parameters())
    panel.scatter(*points[new].T, c=model.predict(points[new]), s=3, cmap="coolwarm")
    score = model.score(points[new], labels[new])
    panel.set(
        title=f"{len(hidden)} × {hidden[0]} units: {score:.0%} right\n{count:,} weights",
        xticks=[],
        yticks=[],
    )
figure.savefig(sys.argv[1], dpi=70)
