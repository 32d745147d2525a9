"""DICOM files, through pydicom."""

import hashlib
import io
import re
from typing import Any

import numpy as np

from tellapart.core.arrays import Array
from tellapart.data.depth import to_8_bit
from tellapart.data.formats import UnreadableError, check_size, needs_extra

PATIENT = "patient #"
"""How a group starts that comes from a file's header, and must not be shown."""
_PLACEHOLDER = re.compile(
    r"[\W_0]*|anon(ymous|ymi[sz]ed)?|unknown|none|n/?a|removed", re.IGNORECASE
)
_WITHOUT_TEXT = ("CT", "MR", "PT", "NM", "CR", "DX", "MG", "IO", "PX", "SM", "OPT")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_FAR = 2**30


def count_frames(data: bytes) -> int:
    return int(_open(data).get("NumberOfFrames") or 1)


def read_pixels(data: bytes, *, windowed: bool) -> Array:
    """Return the first frame, with higher values brighter.

    That is 8-bit through the file's first window or VOI table, if it has one and that is wanted;
    otherwise it is in the modality's units.
    """
    dataset = _open(data)
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array

    try:
        pixels, kind = pixel_array(dataset, index=0), dataset.PhotometricInterpretation
    except RuntimeError as error:
        raise UnreadableError(
            f"its pixels could not be decoded ({' '.join(str(error).split())[:300]})"
        ) from None
    if kind == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset)
    if windowed and kind.startswith("MONOCHROME") and _has_window(dataset):
        values = apply_modality_lut(pixels, dataset)
        if dataset.get("VOILUTSequence"):
            values = np.rint(values).astype(np.int64)
        # The function's own range depends on several tags, so it is asked for its two ends.
        with np.errstate(over="ignore"):
            ends = apply_voi_lut(np.array([-_FAR, _FAR]), dataset).tolist()
            levels = to_8_bit(apply_voi_lut(values, dataset), (min(ends), max(ends)))
        return 255 - levels if kind == "MONOCHROME1" else levels
    if kind == "MONOCHROME1":
        pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
    return apply_modality_lut(pixels, dataset)


def about_patient(data: bytes) -> tuple[str | None, bool]:
    """Return the patient's group, and whether the pixels may name them."""
    dataset = _open(data)
    return _patient_of(dataset), _may_show_patient(dataset)


def _patient_of(dataset: Any) -> str | None:
    """Return a hash of the patient's number or, where that was blanked, of the study's."""
    for tag in ("PatientID", "StudyInstanceUID"):
        if not _PLACEHOLDER.fullmatch(value := str(dataset.get(tag) or "").strip()):
            return PATIENT + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]
    return None


def _may_show_patient(dataset: Any) -> bool:
    """Say whether a name may be written into the pixels, as it is in ultrasound and screenshots."""
    if (stated := dataset.get("BurnedInAnnotation")) in ("YES", "NO"):
        return bool(stated == "YES")
    is_capture = f"{dataset.get('SOPClassUID')}.".startswith(f"{_SECONDARY_CAPTURE}.")
    return is_capture or dataset.get("Modality") not in _WITHOUT_TEXT


def _has_window(dataset: Any) -> bool:
    if dataset.get("VOILUTSequence"):
        return True
    centre, width = dataset.get("WindowCenter"), dataset.get("WindowWidth")
    return centre is not None and width is not None and float(np.ravel(width)[0]) >= 1


def _open(data: bytes) -> Any:
    try:
        from pydicom import dcmread
    except ImportError:
        raise needs_extra("DICOM", "pydicom", "dicom") from None
    dataset = dcmread(io.BytesIO(data))
    if "Rows" not in dataset:
        raise UnreadableError("this DICOM file holds no image")
    check_size(dataset.Columns, dataset.Rows)
    return dataset
