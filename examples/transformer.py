"""A CNN with and without a spatial transformer, on turned, scaled and moved digits.

usage: OUT.png [MNIST.npz]

The file holds `images` and `labels`. Without it, scikit-learn's digits stand in, for a short run.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

import tellapart
from tellapart.nets import (
    CNNClassifier,
    STNClassifier,
    attention_picture,
    feature_maps_picture,
    filters_picture,
)

if len(sys.argv) > 2:
    with np.load(sys.argv[2]) as file:
        images, labels, steps = file["images"], file["labels"], 1800
else:
    images = zoom(15 * load_digits().images, (1, 2, 2), order=1).astype(np.uint8)
    labels, steps = load_digits().target, 150

cut = len(labels) * 5 // 6
copies = -(-10_000 // cut)
train = (
    tellapart.distort(np.tile(images[:cut], (copies, 1, 1)), "RTS"),
    np.tile(labels[:cut], copies),
)
new = tellapart.distort(images[cut:], "RTS", random_state=1), labels[cut:]

same = {
    "channels": (16, 32, 32),
    "kernel": 5,
    "depth": 1,
    "steps": steps,
    "batch_size": 64,
    "shift": 0,
}
plain, looking = (
    CNNClassifier(**same).fit(*train),
    STNClassifier(shrink=2, zoom=0.75, **same).fit(*train),
)

figure, panels = plt.subplot_mosaic("AAA;BCC", figsize=(11, 4.6), layout="constrained")
errors = [1 - model.score(*new) for model in (plain, looking)]
for name, title, picture in [
    (
        "A",
        "Errors: CNN {:.1%}, with a transformer {:.1%}. Where it looks:".format(*errors),
        attention_picture(looking, new[0][:12]),
    ),
    ("B", "The CNN's first filters", filters_picture(plain)),
    ("C", "Their feature maps", feature_maps_picture(plain, new[0][:3], most=9)),
]:
    panels[name].imshow(picture)
    panels[name].set_title(title)
    panels[name].set_axis_off()
figure.savefig(sys.argv[1], dpi=80)
