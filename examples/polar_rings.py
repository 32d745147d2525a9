"""Rings that no line separates, until they are put in polar coordinates. usage: OUT.png"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles
from sklearn.inspection import DecisionBoundaryDisplay

from tellapart.classifiers import LinearClassifier
from tellapart.features import PolarCoordinates

points, labels = make_circles(400, noise=0.07, factor=0.45, random_state=0)
views = {("x", "y"): points, ("radius", "angle"): PolarCoordinates().fit_transform(points)}
colours = plt.matplotlib.colors.ListedColormap(["#0072b2", "#e69f00"])

figure, panels = plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")
for panel, ((across, up), rows) in zip(panels, views.items(), strict=True):
    linear = LinearClassifier().fit(rows[:200], labels[:200])
    DecisionBoundaryDisplay.from_estimator(
        linear,
        rows,
        response_method="predict",
        grid_resolution=400,
        eps=0.2,
        ax=panel,
        cmap=colours,
        alpha=0.25,
    )
    panel.scatter(*rows[200:].T, s=12, c=labels[200:], cmap=colours)
    accuracy = linear.score(rows[200:], labels[200:])
    panel.set(xlabel=across, ylabel=up, title=f"{accuracy:.0%} of new points right")
figure.savefig(sys.argv[1], dpi=80)
