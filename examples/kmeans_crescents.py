"""k-means finds round clusters, and cuts through crescents. usage: OUT.png"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from tellapart.clustering import KMeans

shapes = {
    "blobs": make_blobs(400, centers=[(-2, -1), (2, 1)], cluster_std=0.7, random_state=0),
    "crescents": make_moons(400, noise=0.06, random_state=0),
}
colours = plt.matplotlib.colors.ListedColormap(["#0072b2", "#e69f00"])

figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
for panel, (name, (points, truth)) in zip(panels, shapes.items(), strict=True):
    kmeans = KMeans(2, n_init=10).fit(points)
    panel.scatter(*points.T, s=12, c=kmeans.labels_, cmap=colours)
    panel.scatter(*kmeans.cluster_centers_.T, s=120, c="black", marker="x")
    agreement = adjusted_rand_score(truth, kmeans.labels_)
    panel.set(title=f"{name}: adjusted Rand index {agreement:.2f}", xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=80)
