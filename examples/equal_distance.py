"""Unlike images at the same L2 distance from one photograph. usage: OUT.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import shift
from scipy.optimize import brentq
from sklearn.datasets import load_sample_image

from tellapart.classifiers import pairwise_distances

photo = load_sample_image("china.jpg")[60:380:2, 60:380:2].astype(float)
noise = np.random.default_rng(0).normal(size=photo.shape)
radii = np.hypot(*(np.indices(photo.shape[:2]) - 80))[:, :, None]
changes = {
    "tinted": lambda amount: (photo + amount * np.array([1, -1, 1])).clip(0, 255),
    "masked": lambda amount: photo * (radii - amount).clip(0, 1),
    "noisy": lambda amount: (photo + amount * noise).clip(0, 255),
}


def distance(image):
    return pairwise_distances([photo.ravel()], [image.ravel()], "l2").item()


images = {
    "original": photo,
    "shifted by 2 pixels": shift(photo, (0, 2, 0), order=0, mode="nearest"),
}
wanted = distance(images["shifted by 2 pixels"])
for name, change in changes.items():
    images[name] = change(brentq(lambda amount, f=change: distance(f(amount)) - wanted, 0, 200))

figure, panels = plt.subplots(1, 5, figsize=(11, 2.7), layout="constrained")
for panel, (name, image) in zip(panels, images.items(), strict=True):
    panel.imshow(image.astype(np.uint8))
    panel.set(title=name, xlabel=f"L2 distance {distance(image):,.0f}", xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=70)
