"""How often the estimate's 95% interval holds the accuracy on fresh images.

usage: interval_coverage.py DATA [POOL]

Draws 200 training sets of 100 images from the first POOL images of DATA (1,500 by default), and
scores each model on the rest of the pool. The feature cache makes each image cost one pass.
"""

import json
import sys

import numpy as np

import tellapart

DRAWS, SIZE = 200, 100

dataset = tellapart.read_dataset(sys.argv[1])
pool = int(sys.argv[2]) if len(sys.argv) > 2 else 1500
images, labels = dataset.images[:pool], np.array(dataset.labels[:pool])
tellapart.ImageClassifier(size=112).fit(images, labels)
rng = np.random.default_rng(0)
covered, errors = [], []
for _ in range(DRAWS):
    train, fresh = np.split(rng.permutation(pool), [SIZE])
    model = tellapart.ImageClassifier(size=112).fit(images[train], labels[train])
    accuracy, estimate = model.score(images[fresh], labels[fresh]), model.estimate_
    covered.append(estimate["low"] <= accuracy <= estimate["high"])
    errors.append(estimate["accuracy"] - accuracy)
print(json.dumps({"coverage": np.mean(covered), "mean_error": np.mean(errors)}))
