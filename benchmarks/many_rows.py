"""The stages of `train` that follow the backbone, on more made-up rows than there is real data for.

usage: many_rows.py head|leaks COUNT

`head` fits and estimates from rows of 2,048 features in 1,000 classes, which lie on disk. `leaks`
groups thumbnails, one in a hundred of which has a planted near copy.
"""

import sys
import time

import numpy as np

from tellapart.audit.grouping import group
from tellapart.audit.roll import Record, Roll
from tellapart.core.row_file import RowFile
from tellapart.data.survey import Form
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.metric import Metric
from tellapart.search.heads import fit_reduced
from tellapart.search.labelled import Labelled
from tellapart.search.mixes import Projection

WIDTH, CLASSES, BLOCK = 2048, 1000, 10_000
job, count, rng = sys.argv[1], int(sys.argv[2]), np.random.default_rng(0)
truth = rng.integers(CLASSES, size=count)

if job == "head":
    centres, rows = 0.035 * rng.standard_normal((CLASSES, WIDTH), np.float32), RowFile(WIDTH)

    def drawn(classes):
        return (centres[classes] + rng.random((len(classes), WIDTH), np.float32) - 0.5) / 13

    for first in range(0, count, BLOCK):
        rows.append(drawn(truth[first : first + BLOCK]))
    start = time.perf_counter()
    plan = FoldPlan.by_groups(truth, np.arange(count)).sampled(CLASSES)
    labelled = Labelled([], list(map(str, range(CLASSES))), truth, plan, Metric())
    unchanged = Projection(np.zeros(WIDTH, np.float32), np.eye(WIDTH, dtype=np.float32))
    head, blend, _ = fit_reduced(rows, unchanged, labelled, rng)
    seconds, fresh = time.perf_counter() - start, rng.integers(CLASSES, size=BLOCK)
    answers = blend.decision(blend.calibration(drawn(fresh) @ head.weights.T + head.bias))
    right = np.mean(answers == fresh)
    print(f"{seconds:.0f} s | estimate {blend.corrected.mean():.1%}, new rows {right:.1%}")
else:
    records, form = [], Form(64, 64, "PNG", False)
    for first in range(0, count, BLOCK):
        thumbnails = rng.integers(255, size=(BLOCK, 16, 16, 3), dtype=np.uint8)
        thumbnails[1::100] = thumbnails[::100] + 1
        records += [
            Record(f"{row}.png", str(truth[row]), None, str(row), form, thumbnail.tobytes())
            for row, thumbnail in enumerate(thumbnails, first)
        ]
    start = time.perf_counter()
    groups = group(Roll(records)).groups
    found = np.mean(groups[1::100] == groups[::100])
    print(f"{time.perf_counter() - start:.0f} s | {found:.1%} of the copies found")
