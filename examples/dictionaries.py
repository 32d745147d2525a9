"""The dictionaries that five coders learn from two photographs. usage: OUT.png"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_images

from tellapart.coding import (
    RBM,
    Autoencoder,
    CodedFeatures,
    SparseCoding,
    VectorQuantiser,
    dictionary_picture,
)
from tellapart.features import DenseSIFT, WhitenedPatches

patches = WhitenedPatches(patch=6, step=1, grey=True, size=256)
pairs = {
    "k-means": (patches, VectorQuantiser(atoms=64)),
    "sparse coding": (patches, SparseCoding(atoms=64, batches=40)),
    "sparse RBM": (patches, RBM(atoms=64)),
    "sparse autoencoder": (patches, Autoencoder(atoms=64)),
    "sparse coding of SIFT": (DenseSIFT(), SparseCoding(atoms=25, batches=40)),
}

figure, panels = plt.subplots(1, 5, figsize=(13, 2.9), layout="constrained")
for panel, (name, (descriptor, coder)) in zip(panels, pairs.items(), strict=True):
    features = CodedFeatures(descriptor=descriptor, coder=coder).fit(load_sample_images().images)
    panel.imshow(dictionary_picture(features))
    panel.set(title=name)
    panel.axis("off")
figure.savefig(sys.argv[1], dpi=85)
