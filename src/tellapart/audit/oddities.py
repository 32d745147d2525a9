"""Files that are readable but unlike a usable image, or unlike the rest."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from tellapart.audit.roll import Roll

_SUFFIXES = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".gif": "GIF", ".webp": "WEBP"}
_RARE, _FAR = 0.05, 4


def oddities(roll: Roll) -> Iterator[tuple[int, str, str]]:
    """Yield an image's position, ``blank`` or ``odd``, and the reason."""
    forms = [subject.form for subject in roll.subjects]
    sides = np.log([form[:2] for form in forms])
    size, shape = sides.mean(axis=1), sides[:, 0] - sides[:, 1]
    is_far = [np.abs(values - np.median(values)) >= np.log(_FAR) for values in (size, shape)]
    spreads, levels = (
        np.ptp(roll.thumbnails, axis=(1, 2)).max(axis=1),
        roll.thumbnails.max((1, 2, 3)),
    )
    darkest = roll.thumbnails.min(axis=(1, 2, 3))
    usual = "{:.0f} x {:.0f}".format(*np.exp(np.median(sides, axis=0)))
    greys = Counter(form.is_grey for form in forms)
    depths = Counter(form.format.startswith("deep") for form in forms)
    is_dim, is_glaring = levels <= 12, darkest >= 243
    for row, form in enumerate(forms):
        is_deep = form.format.startswith("deep")
        if spreads[row] <= 1:
            yield row, "blank", "it is of one flat colour"
            continue
        if (is_dim[row] and is_dim.mean() < _RARE) or (
            is_glaring[row] and is_glaring.mean() < _RARE
        ):
            yield row, "blank", f"it is nearly {'black' if is_dim[row] else 'white'}"
            continue
        if is_far[0][row] or is_far[1][row]:
            yield row, "odd", f"it is {form.width} x {form.height} pixels, where {usual} is usual"
        if greys[form.is_grey] < _RARE * len(forms):
            yield (
                row,
                "odd",
                "it is grey among colour images"
                if form.is_grey
                else "it is in colour among grey images",
            )
        if depths[is_deep] < _RARE * len(forms):
            yield row, "odd", f"it has {'more than' if is_deep else 'only'} 8 bits, unlike the rest"
        promised = _SUFFIXES.get(PurePath(roll.subjects[row].name).suffix.lower())
        if promised and promised != (kind := form.format.removeprefix("deep ")):
            yield row, "odd", f"it is named like a {promised} file, and its format is {kind}"
