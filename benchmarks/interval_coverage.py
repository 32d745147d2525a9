"""How often the estimate's 95% interval holds the accuracy on fresh images.

usage: interval_coverage.py DATA

Draws 200 training sets of 100 images from the first 1,100 images of DATA, and scores each
model on the other 1,000. The feature cache makes each image cost one pass.
"""

import json
import sys

import numpy as np

import tellapart

DRAWS, SIZE, POOL = 200, 100, 1100

dataset = tellapart.read_dataset(sys.argv[1])
images, labels = dataset.images[:POOL], np.array(dataset.labels[:POOL])
tellapart.ImageClassifier(size=112).fit(images, labels)
rng = np.random.default_rng(0)
covered, errors = [], []
for _ in range(DRAWS):
    train, fresh = np.split(rng.permutation(POOL), [SIZE])
    model = tellapart.ImageClassifier(size=112).fit(images[train], labels[train])
    accuracy, estimate = model.score(images[fresh], labels[fresh]), model.estimate_
    covered.append(estimate["low"] <= accuracy <= estimate["high"])
    errors.append(estimate["accuracy"] - accuracy)
print(json.dumps({"coverage": np.mean(covered), "mean_error": np.mean(errors)}))
