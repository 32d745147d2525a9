"""Recognising image files by their first bytes, and the limits on what is read."""

from contextvars import ContextVar
from pathlib import PurePath

from PIL import Image

MAX_PIXELS = 300_000_000
"""Above a 200-megapixel phone photo and an A3 scan at 1,200 dpi."""
MAX_BYTES = 2_000_000_000
HEAD_BYTES = 256
pixel_limit = ContextVar("pixel_limit", default=MAX_PIXELS)
"""A server lowers it for the thread that reads an upload."""

# Pillow's own limit would refuse those. A limit that the program has set itself is left alone.
if Image.MAX_IMAGE_PIXELS == 1024**3 // 4 // 3:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# Not EPS, for which Pillow would run Ghostscript on the file.
PILLOW_FORMATS = (
    *("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM"),
    *("JPEG2000", "PSD", "ICO", "QOI", "PCX", "TGA"),
)

_READABLE = (
    ".apng .avif .bmp .dcm .dicom .gif .heic .heif .hif .ico .j2k .jfif .jp2 .jpe .jpeg .jpg .jxl "
    ".mpo .pbm .pcx .pgm .png .pnm .ppm .psd .qoi .tga .tif .tiff .webp"
)
_UNREADABLE = {
    "a camera raw file; develop it to JPEG or TIFF": ".arw .cr2 .cr3 .dng .nef .orf .raf .rw2",
    "a drawing or document; export it as PNG": ".ai .emf .eps .pdf .svg .wmf",
    "a video; save its frames as images": ".avi .mkv .mov .mp4 .webm",
    "a volume, slide or array; export it as TIFF": ".czi .exr .fits .nd2 .ndpi .nii .npy .svs",
}
REFUSALS = {suffix: why for why, suffixes in _UNREADABLE.items() for suffix in suffixes.split()}
_PICTURE_SUFFIXES = {*_READABLE.split(), *REFUSALS}


class UnreadableError(Exception):
    """The reason, in the user's terms, why an image cannot be read."""


def needs_extra(kind: str, package: str, extra: str) -> UnreadableError:
    return UnreadableError(f"{kind} files need the '{extra}' extra: pip install {package}")


def has_picture_suffix(name: str) -> bool:
    """Say whether the name promises a picture, so that a failure to read it must be reported."""
    return PurePath(name).suffix.lower() in _PICTURE_SUFFIXES


def sniff(head: bytes) -> str | None:
    """Name the format that a file's first bytes show, for the formats with a clear signature."""
    if head[128:132] == b"DICM":
        return "DICOM"
    if head[4:8] == b"ftyp":
        if b"avif" in head[8:40] or b"avis" in head[8:40]:
            return "AVIF"
        return "HEIF" if head[8:11] in (b"hei", b"hev", b"mif", b"msf") else None
    if head[:4] == b"RIFF" and head[8:12] == b"WEBP":
        return "WEBP"
    signatures = {
        "JPEG": (b"\xff\xd8\xff",),
        "PNG": (b"\x89PNG",),
        "GIF": (b"GIF87a", b"GIF89a"),
        "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
        "JXL": (b"\xff\x0a", b"\0\0\0\x0cJXL "),
    }
    if head[:2] == b"BM" and head[6:10] == bytes(4):
        return "BMP"
    return next((name for name, starts in signatures.items() if head.startswith(starts)), None)


def explain_unknown(head: bytes) -> str:
    """Say what a file is that no decoder accepts."""
    if not head:
        return "the file is empty"
    if head.startswith(b"\0\x05\x16\x07"):
        return "it is macOS metadata, not an image"
    if head.lstrip().startswith(b"<"):
        return "it is a web page or other markup, not an image"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the image with `git lfs pull`"
    if kind := sniff(head):
        return f"the {kind} header is damaged"
    return "it is not an image in a known format"


def check_size(width: int, height: int, bands: int = 1) -> None:
    """Refuse an image from its header, before memory is spent on it."""
    limit = pixel_limit.get()
    if width * height > limit or width * height * bands > 4 * limit:
        layers = f" in {bands} bands" if bands > 4 else ""
        raise UnreadableError(
            f"it has {width} x {height} pixels{layers}, above the limit of "
            f"{limit / 1e6:g} megapixels; shrink it or cut it into tiles"
        )
