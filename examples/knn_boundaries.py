"""How k and the distance shape the boundaries of nearest neighbours. usage: OUT.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from tellapart.classifiers import KNNClassifier

points, labels = make_blobs(
    90, centers=[(-2, -1), (2, -1), (0, 2)], cluster_std=1.3, random_state=1
)
x, y = np.meshgrid(np.linspace(-6, 6, 400), np.linspace(-5, 6, 400))
colours = plt.matplotlib.colors.ListedColormap(["#0072b2", "#e69f00", "#009e73"])

figure, panels = plt.subplots(3, 3, figsize=(8, 7.6), layout="constrained")
for row, metric in zip(panels, ["l1", "l2", "linf"], strict=True):
    for panel, k in zip(row, [1, 5, 25], strict=True):
        knn = KNNClassifier(k, metric=metric).fit(points, labels)
        regions = knn.predict(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        panel.imshow(regions, colours, alpha=0.3, extent=(-6, 6, -5, 6), origin="lower")
        panel.scatter(*points.T, s=12, c=labels, cmap=colours)
        panel.set(title=f"{metric}, k = {k}", xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=80)
