"""The default classifier on a GPU: its speed, and whether its model file agrees on a CPU.

usage: gpu.py BACKBONE TASK...

BACKBONE is a timm name or a folder of weights. A task holds train/<class>/ and test/<class>/.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

import tellapart
from tellapart.core.progress import SILENT
from tellapart.core.settings import thread_count
from tellapart.features.weights import find_weights


class Files(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths
        self.prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor()])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.prepare(Image.open(self.paths[index]).convert("RGB"))


def peer_speed(backbone, paths):
    """Images per second of the bare timm network in bf16, fed by a DataLoader on every core."""
    architecture = find_weights(backbone, SILENT).config["architecture"]
    network = timm.create_model(architecture, img_size=224).eval().cuda()
    loader = torch.utils.data.DataLoader(Files(paths), 64, num_workers=thread_count())
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        network(torch.zeros(64, 3, 224, 224, device="cuda"))
        start = time.perf_counter()
        for batch in loader:
            network(batch.cuda()).cpu()
    return len(paths) / (time.perf_counter() - start)


def compare(backbone, task, scratch):
    dataset = tellapart.read_dataset(task)
    train, test = dataset.split("train"), dataset.split("test")
    start = time.perf_counter()
    fitted = tellapart.ImageClassifier(backbone=backbone, device="cuda")
    fitted.fit(train.images, train.labels)
    seconds = time.perf_counter() - start
    fitted.save(scratch / "model.tellapart")
    on_gpu, on_cpu = fitted.predict(test.images), tellapart.load(scratch).predict(test.images)
    together = fitted.predict_proba(test.images[:100])
    alone = [fitted.predict_proba(test.images[[row]])[0] for row in range(100)]
    paths = [row.source for row in dataset.rows] * 10
    extractor = fitted.model_.members[0].extractor
    start = time.perf_counter()
    count = sum(1 for _ in extractor.stream((path, "") for path in paths))
    return {
        "task": task.name,
        "images_per_s": count / (time.perf_counter() - start),
        "peer_images_per_s": peer_speed(backbone, paths),
        "fit_s": seconds,
        "accuracy_on_gpu": (on_gpu == test.labels).mean(),
        "accuracy_on_cpu": (on_cpu == test.labels).mean(),
        "same_label": (on_gpu == on_cpu).mean(),
        "same_alone_as_in_batch": bool((together == alone).all()),
    }


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), thread_count(), "cores")
    with tempfile.TemporaryDirectory() as name:
        os.environ["TELLAPART_CACHE"] = name
        for task in sys.argv[2:]:
            print(json.dumps(compare(sys.argv[1], Path(task), Path(name))), flush=True)
