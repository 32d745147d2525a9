"""A linear classifier's weights as pictures. usage: OUT.png [DATA [CLASS NAME]...]

DATA is anything that `tellapart train` reads, such as CIFAR-10 in an .npz file. Without it, the
images are scikit-learn's digits.
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import tellapart
from tellapart.classifiers import LinearClassifier
from tellapart.features import RawPixels

if len(sys.argv) > 2:
    dataset = tellapart.read_dataset(sys.argv[2]).split("train")
    images, labels = dataset.images, dataset.labels
else:
    images, labels = load_digits().images, load_digits().target

# A strong penalty gives smooth templates; a weak one fits better, and looks like noise.
svm = LinearClassifier("hinge", alpha=3, tol=1e-3).fit(RawPixels(size=32).transform(images), labels)

figure, panels = plt.subplots(1, len(svm.classes_), figsize=(12, 1.5), layout="constrained")
names = sys.argv[3:] or svm.classes_
for panel, name, template in zip(panels, names, svm.templates((32, 32, 3)), strict=True):
    panel.imshow(template, interpolation="bicubic")
    panel.set(title=name, xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=70)
