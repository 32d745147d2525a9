"""Finding a backbone's weights on the Hugging Face hub or in a folder, without PyTorch."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tellapart.core.cache import cache_key, read_entry, write_entry
from tellapart.core.errors import TellapartError, WeightsUnavailableError
from tellapart.core.progress import Progress
from tellapart.core.settings import cache_folder

_FILES = _CONFIG, _TENSORS = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class Weights:
    """A timm model's two files. ``name`` is its hub repository, or else its architecture."""

    name: str
    config: dict[str, Any]
    tensors: Path

    @cached_property
    def digest(self) -> str:
        with self.tensors.open("rb") as file:
            return cache_key(hashlib.file_digest(file, "sha256").hexdigest(), self.config)


def find_weights(backbone: str, progress: Progress) -> Weights:
    """Return the weights for a folder, a hub repository or a timm name, downloading them once."""
    if folder := weights_folder(backbone, _FILES):
        settings = _read_config(folder / _CONFIG, backbone)
        return Weights(settings["architecture"], settings, folder / _TENSORS)
    repository = backbone if "/" in backbone else f"timm/{_with_tag(backbone)}"
    settings = _read_config(fetch(repository, _CONFIG, _FILES, progress), repository)
    return Weights(repository, settings, fetch(repository, _TENSORS, _FILES, progress))


def weights_folder(backbone: str, files: Sequence[str]) -> Path | None:
    """Return the folder that is meant, which holds ``files``, or None for a name on the hub."""
    folder = Path(backbone).expanduser()
    is_name = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", backbone) is not None
    # A folder that merely shares a timm name, such as a run called resnet18, is not meant.
    if is_name and not (folder / _CONFIG).exists() and not ("/" in backbone and folder.is_dir()):
        return None
    if not all((folder / name).is_file() for name in files):
        raise TellapartError(
            f"The backbone folder {folder} must hold {' and '.join(files)}, as its repository on "
            "the Hugging Face hub does."
        )
    return folder


def _read_config(path: Path, backbone: str) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
        pretrained = config["pretrained_cfg"]
        return {
            "architecture": config["architecture"],
            "arguments": config.get("model_args", {}),
            "mean": pretrained["mean"],
            "std": pretrained["std"],
            "fixed_size": pretrained.get("fixed_input_size", False),
        }
    except (ValueError, KeyError, TypeError):
        raise TellapartError(
            f"The {_CONFIG} of {backbone} does not describe a timm model. Choose one from the "
            "hub's timm/ repositories, such as resnet18.a1_in1k."
        ) from None


def _with_tag(name: str) -> str:
    """Complete ``resnet18`` to ``resnet18.a1_in1k``; remembered, as timm is slow to import."""
    if "." in name:
        return name
    entry = cache_folder() / "backbones" / f"{cache_key(name)}.name"
    if remembered := read_entry(entry):
        return remembered.decode()
    import timm

    config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    if config is None or not config.tag:
        raise TellapartError(
            f"Unknown backbone {name!r}. Give a pretrained timm model such as resnet18, or a "
            f"folder that holds {_CONFIG} and {_TENSORS}."
        )
    with suppress(OSError):
        write_entry(entry, f"{name}.{config.tag}".encode())
    return f"{name}.{config.tag}"


def fetch(repository: str, name: str, files: Sequence[str], progress: Progress) -> Path:
    """Return one of the ``files`` that are needed from a repository, downloading it once."""
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    try:
        # Asking the local cache first keeps a run off the network once the files are there.
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return Path(cached)
        # Without a network this fails at once, where the download would retry for half a minute.
        with progress.once():
            get_hf_file_metadata(hf_hub_url(repository, name))
        with progress.once(f"Downloading {name} of {repository}"):
            return Path(hf_hub_download(repository, name))
    except Exception as error:  # The hub's and its HTTP client's errors share no base class.
        cause = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        addresses = "".join(
            f"\n    https://huggingface.co/{repository}/resolve/main/{file}" for file in files
        )
        raise WeightsUnavailableError(
            f"The weights of {repository} are not on this machine and could not be downloaded "
            f"({cause}). If the name is right, save these files into one folder on a machine "
            f"with internet access:{addresses}\nCopy the folder here and run again with "
            "--backbone FOLDER."
        ) from error
