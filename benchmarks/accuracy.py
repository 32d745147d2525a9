"""Test accuracy and time of `train` on every task in a folder.

usage: accuracy.py DATA [TRAIN OPTION]...

A task is a subfolder of DATA that holds train/<class>/ and test/<class>/.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

from common import TELLAPART, empty_cache, prepare_backbone, timed

SHOWN = ("method", "size", "search", "candidates")

data, options = Path(sys.argv[1]), sys.argv[2:]
rows = []
with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    prepare_backbone(scratch, *options)
    cache = empty_cache(scratch / "cache")
    for task in sorted(path.parent for path in data.glob("*/test")):
        run, scores = scratch / task.name, scratch / f"{task.name}-scores"
        training = timed(TELLAPART, "train", task / "train", "-o", run, *options, cache=cache)
        timed(TELLAPART, "evaluate", run, task / "test", "-o", scores)
        trained = json.loads((run / "summary.json").read_text())
        estimate = trained["estimate"]
        test = json.loads((scores / "summary.json").read_text())
        details = test["test_details"]
        row = {
            "task": task.name,
            "test": 100 * test["test"]["accuracy"],
            "balanced": 100 * details["balanced_accuracy"]["value"],
            **{f"estimate_{key}": 100 * value for key, value in estimate.items()},
            "calibration_error": details["calibration_error"],
            "test_images": details["images"],
            "train_s": training.seconds,
        }
        if "--fast" in options:
            files = list(task.glob("test/*/*"))
            row["images_per_s"] = len(files) / timed(TELLAPART, "predict", run, *files).seconds
        print(json.dumps(row | {key: trained[key] for key in SHOWN}), flush=True)
        rows.append(row)
print(json.dumps({key: mean(row[key] for row in rows) for key in rows[0] if key != "task"}))
