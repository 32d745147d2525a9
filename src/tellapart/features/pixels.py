"""The pixels themselves as a vector: row by row, with a pixel's channels together."""

from dataclasses import dataclass

from tellapart.core.arrays import Array
from tellapart.core.checks import check_flag
from tellapart.features.step import Step, coloured, grey


@dataclass(eq=False, repr=False, kw_only=True)
class PixelStep(Step):
    grey: bool = False

    def check(self) -> None:
        super().check()
        check_flag("grey", self.grey)

    def _vector(self, image: Array) -> Array:
        return (grey(image) if self.grey else coloured(image)).reshape(-1)
