"""One sitting of labelling: what is shown, what the answers change, and the live score.

The images have one random order, that of their hashes. The first of them are never learned from,
and a few are asked about in each grid, in that order. Those answers are a random sample of the
folder, however the others were chosen.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.data.label_file import Answer, LabelFile
from tellapart.data.names import class_names, match_class, natural_key
from tellapart.evaluation.intervals import Rate, rate
from tellapart.search.asking import Belief, most_typical
from tellapart.search.ledger import Entry
from tellapart.search.pool import Pool
from tellapart.search.words import OTHER

ASKED, CHECKED = 20, 4
_ENOUGH_OTHERS, _OTHERS_IN_A_GRID = 20, 8
_MOST_RESERVED, _SHARE_RESERVED, _MOST_CLASSES = 400, 0.2, 1000


class Tile(NamedTuple):
    """An image to label. One of the random sample has no suggestion, which would sway the score."""

    id: str
    name: str
    suggested: str | None
    is_check: bool


class Score(NamedTuple):
    """How often the suggestions are right in the random sample, beside its commonest class."""

    images: int
    accuracy: Rate
    commonest: float


class Grid(NamedTuple):
    """``counts`` has the confirmed images of each class, and ``left`` counts the open ones."""

    tiles: list[Tile]
    counts: dict[str, int]
    left: int
    score: Score | None


class Sitting:
    """Exact copies are one image here. Only those below ``folder`` are ever shown.

    ``hints`` has each entry's probability of some classes before any label. Calls must not overlap.
    """

    def __init__(
        self,
        pool: Pool,
        folder: Path,
        file: LabelFile,
        classes: list[str],
        hints: Mapping[str, Floats],
    ) -> None:
        self.file, self.conversion, self.classes = file, pool.conversion, list(classes)
        self._paths = [Path(str(entry.row.source)) for entry in pool.entries]
        is_inside = np.array([path.is_relative_to(folder) for path in self._paths])
        ids, first, self._image_of = np.unique(
            [entry.fingerprint for entry in pool.entries], return_index=True, return_inverse=True
        )
        self._numbers = {str(one): number for number, one in enumerate(ids)}
        self._by_path = dict(zip(self._paths, self._image_of.tolist(), strict=True))
        self._copies: dict[int, list[Path]] = {}
        self._shown: dict[int, Entry] = {}
        for row in np.flatnonzero(is_inside).tolist():
            self._copies.setdefault(number := int(self._image_of[row]), []).append(self._paths[row])
            self._shown.setdefault(number, pool.entries[row])
        self._vectors = pool.vectors[first]
        self._hints = {name: hint[first] for name, hint in hints.items()}
        self._inside = np.array(sorted(self._shown), np.intp)
        self._reserved = self._inside[
            : min(_MOST_RESERVED, int(_SHARE_RESERVED * len(self._shown)))
        ]
        self._commit(file.answers)

    @property
    def sought(self) -> str | None:
        """The class to hunt for, where the only other one is everything else."""
        named = [name for name in self.classes if name != OTHER]
        return named[0] if len(named) == 1 and OTHER in self.classes else None

    def entry(self, image: str) -> Entry | None:
        return self._shown.get(self._numbers.get(image, -1))

    def grid(self, find: str | None = None) -> Grid:
        """Return the images that teach most or, to ``find`` a class, those most like it."""
        self._refresh()
        is_open = np.ones(len(self._vectors), bool)
        is_open[list(self._answers)] = False
        left = self._inside[is_open[self._inside]]
        checks = self._reserved[is_open[self._reserved]][:CHECKED]
        is_open[checks] = False
        if is_finding := find in self.classes and self._knows(find):
            asked = self._hunted(str(find), left[is_open[left]])
        elif len(teachers := np.setdiff1d(left, self._reserved, assume_unique=True)) == 0:
            asked, checks = teachers, left[: ASKED + CHECKED]
        elif self._can_suggest and len(self._belief.taught):
            asked = self._belief.most_telling(teachers, ASKED)
        else:
            asked = most_typical(self._vectors, teachers, ASKED)
        if not is_finding:
            asked = asked[np.argsort(self._suggested[asked], kind="stable")]
        tiles = [self._tile(row, is_check=False) for row in asked.tolist()]
        tiles += [self._tile(row, is_check=True) for row in checks.tolist()]
        counts = Counter(answer.label for answer in self._answers.values())
        return Grid(tiles, {name: counts[name] for name in self.classes}, len(left), self._score())

    def confirm(self, labels: Mapping[str, str]) -> tuple[str, list[str]]:
        """Store a label, or "" to pass it over, for each image. An earlier answer is never changed.

        Return the batch's mark, and the names of the images that had another answer already.
        """
        self._refresh()
        if any(self.entry(image) is None for image in labels):
            raise TellapartError("Some of these images are no longer in the folder. Reload.")
        spelled = {label: label and self.add_class(label) for label in labels.values()}
        mark = datetime.now(UTC).isoformat(timespec="microseconds")
        answers, refused = dict(self.file.answers), []
        for image, label in labels.items():
            number = self._numbers[image]
            if earlier := self._answers.get(number):
                refused += [self._shown[number].name] * (earlier.label != spelled[label])
                continue
            for path in self._copies[number]:
                answers[path] = answers.get(path, Answer())._replace(
                    label=spelled[label], suggested=self._suggestion(number), confirmed=mark
                )
        self._commit(answers)
        return mark, refused

    def undo(self, mark: str) -> list[tuple[Tile, str]]:
        """Take one batch back, and return its images with the labels that they had."""
        self._refresh()
        answers, taken = dict(self.file.answers), {}
        for path, answer in self.file.answers.items():
            number = self._by_path.get(path) if isinstance(path, Path) else None
            if mark and answer.confirmed == mark and number is not None and number in self._shown:
                answers[path], taken[number] = Answer(others=answer.others), answer
                if not any(answer.others):
                    del answers[path]
        self._commit(answers)
        return [
            (self._tile(number, is_check=answer.split == "test"), answer.label)
            for number, answer in taken.items()
        ]

    def add_class(self, name: str) -> str:
        """Return the class that the name means, which is new if need be."""
        [name] = class_names([name])
        if (name := match_class(name, self.classes)) not in self.classes:
            if len(self.classes) >= _MOST_CLASSES:
                raise TellapartError(f"There can be at most {_MOST_CLASSES:,} classes.")
            self.classes.append(name)
        return name

    def _hunted(self, name: str, open_rows: Ints) -> Ints:
        """A hunt that goes well meets nothing else, and a model needs to know the rest too."""
        found = self._learned[name]
        lacking = min(found // 2, _ENOUGH_OTHERS) - (self._learned.total() - found)
        likeliest = self._belief.likeliest(open_rows, self.classes.index(name), ASKED)
        if (count := min(lacking, _OTHERS_IN_A_GRID)) <= 0:
            return likeliest
        unlike = open_rows[self._suggested[open_rows] != self.classes.index(name)]
        unlike = np.setdiff1d(unlike, np.append(self._reserved, likeliest))
        others = most_typical(self._vectors, unlike, count)
        return np.append(likeliest[: ASKED - len(others)], others)

    def _refresh(self) -> None:
        if self.file.refresh():
            self._learn(self.file.answers)

    def _commit(self, answers: dict[Path | str, Answer]) -> None:
        """Learn from the answers and write them. If the file cannot be written, nothing changes."""
        answers, given = dict(answers), self._given(answers)
        for number in self._reserved.tolist():
            if number not in given:
                break
            for path in self._copies[number]:
                if path in answers and answers[path].confirmed:
                    answers[path] = answers[path]._replace(split="test")
        self._learn(answers)
        names = np.array([*self.classes, ""], object)[self._suggested[self._image_of]]
        try:
            self.file.save(answers, zip(self._paths, names.tolist(), strict=True))
        except OSError:
            self._learn(self.file.answers)
            raise

    def _given(self, answers: Mapping[Path | str, Answer]) -> dict[int, Answer]:
        return {
            self._by_path[path]: answer
            for path, answer in answers.items()
            if isinstance(path, Path) and path in self._by_path and answer.is_given
        }

    def _learn(self, answers: Mapping[Path | str, Answer]) -> None:
        self._answers, reserved = self._given(answers), set(self._reserved.tolist())
        present = {answer.label for answer in self._answers.values() if answer.label}
        for name in sorted(present.difference(self.classes), key=natural_key):
            if (known := match_class(name, self.classes)) not in self.classes:
                self.classes.append(name)
                continue
            for number, answer in self._answers.items():  # Typed by hand, in another letter case.
                self._answers[number] = (
                    answer._replace(label=known) if answer.label == name else answer
                )
        numbers = {name: number for number, name in enumerate(self.classes)}
        # An example is there to be learned from, and so can be no part of the sample.
        taught = {
            row: numbers[answer.label]
            for row, answer in self._answers.items()
            if answer.label
            and answer.split != "test"
            and not (row in reserved and answer.confirmed)
        }
        self._learned = Counter(self.classes[number] for number in taught.values())
        prior = np.zeros((len(self._vectors), len(numbers)), np.float32)
        for name, hint in self._hints.items():
            prior[:, numbers[name]] = hint
        if OTHER in numbers and not self._hints:
            prior[:, numbers[OTHER]] = 1
        rows, truth = (np.fromiter(part, np.intp) for part in (taught, taught.values()))
        self._belief = Belief.of(self._vectors, rows, truth, prior)
        self._can_suggest = len({*self._learned, *self._hints} | ({OTHER} & {*numbers})) > 1
        self._suggested: Ints = (
            self._belief.scores.argmax(axis=1) if self._can_suggest else np.full(len(prior), -1)
        )

    def _knows(self, name: str | None) -> bool:
        return name in self._learned or name in self._hints

    def _suggestion(self, number: int) -> str:
        return self.classes[self._suggested[number]] if self._can_suggest else ""

    def _tile(self, number: int, *, is_check: bool) -> Tile:
        entry, suggested = self._shown[number], None if is_check else self._suggestion(number)
        return Tile(entry.fingerprint, entry.name, suggested or None, is_check)

    def _score(self) -> Score | None:
        sample = {
            number: answer.label
            for number, answer in self._answers.items()
            if answer.label and answer.split == "test"
        }
        accuracy = rate([self._suggestion(number) == label for number, label in sample.items()])
        if accuracy is None or not self._can_suggest:
            return None
        return Score(len(sample), accuracy, max(Counter(sample.values()).values()) / len(sample))
