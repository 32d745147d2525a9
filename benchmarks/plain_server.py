"""The server's peer: a plain FastAPI handler around the same timm backbone, at the same size.

usage: plain_server.py threads|loop, for a `def` handler or an `async def` one
"""

import socket
import sys

import timm
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image

from tellapart.core.settings import DEFAULT_BACKBONE

network = timm.create_model(DEFAULT_BACKBONE, pretrained=True, img_size=224, num_classes=6).eval()
prepare, app = timm.data.create_transform(224), FastAPI()


def threads(images: UploadFile):
    with torch.inference_mode():
        return network(prepare(Image.open(images.file).convert("RGB"))[None]).softmax(1)[0].tolist()


async def loop(images: UploadFile):
    return threads(images)


app.post("/predict")({"threads": threads, "loop": loop}[sys.argv[1]])
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
