"""What `predict` writes besides its rows: folders per class, and heat maps."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tellapart.core.errors import TellapartError
from tellapart.data.filing import check_is_outside, folder_names, place, place_bytes
from tellapart.data.source import Content
from tellapart.model.model import Model, Prediction
from tellapart.report.heat import heat_map

_NO_LABEL, _HEAT_SIDE = "_no_label", 800


class Sorting(NamedTuple):
    copy_to: Path | None = None
    link_to: Path | None = None
    heat_maps: Path | None = None

    def prepared(self, model: Model, inputs: Sequence[str]) -> Callable[[Prediction], None]:
        """Check the folders, and return what to do with each answer."""
        if self.copy_to and self.link_to:
            raise TellapartError("Give --copy-to or --link-to, not both.")
        if self.heat_maps and model.task != "normal-only":
            raise TellapartError("Heat maps come from a model trained with --normal-only.")
        for folder in filter(None, self):
            check_is_outside(folder, inputs)
            folder.mkdir(parents=True, exist_ok=True)
        root, names = self.copy_to or self.link_to, folder_names(map(str, model.classes))

        def put_away(answer: Prediction) -> None:
            if root and answer.error is None:
                own = answer.labels if model.task == "multi-label" else [answer.label]
                folders = [names[str(label)] for label in own or () if label is not None]
                for name in folders or [_NO_LABEL]:
                    place(Path(answer.name), root / name, as_link=self.link_to is not None)
            if self.heat_maps and answer.heat is not None and answer.label == model.classes[1]:
                source, conversion = Path(answer.name), model.members[0].extractor.conversion
                picture = conversion.picture(Content.of(source, answer.name), least_side=_HEAT_SIDE)
                picture.thumbnail((_HEAT_SIDE,) * 2)
                heat_map(picture, answer.heat).save(file := io.BytesIO(), "jpeg", quality=90)
                place_bytes(file.getvalue(), self.heat_maps / f"{source.stem}.jpg", source)

        return put_away
