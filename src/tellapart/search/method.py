"""A method to train: its features, its classifier, and the settings to choose among."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tellapart.core.checks import check_choice, check_count, check_number
from tellapart.core.errors import TellapartError
from tellapart.core.settings import OTHER_BACKBONES
from tellapart.data.conversion import MAX_SIZE
from tellapart.search.grammar import Word, parse
from tellapart.search.menu import CODERS, DENSE_CODERS, HEADS, WHOLES
from tellapart.search.network_menu import LISTS, NETWORKS
from tellapart.search.options import Options
from tellapart.search.recipes import Look, class_of, make_steps, settings_of

if TYPE_CHECKING:
    from tellapart.classifiers.base import Classifier, Grid
    from tellapart.nets.base import NetworkClassifier


@dataclass(frozen=True)
class Method:
    """``head`` is a classifier or, with no features, a network or a whole method.

    One that ``is_optional`` was not asked for by name, and is left out where it does not suit.
    """

    features: tuple[Word, ...]
    head: Word
    is_optional: bool = False

    @classmethod
    def of(cls, given: Any) -> "Method":
        """Read a name or a pipeline, and check every setting that needs no images."""
        if isinstance(given, str):
            words = parse(given)
        else:
            from tellapart.search.pipelines import words_of

            words = words_of(given)
        if wholes := [word for word in words if word.name in WHOLES | NETWORKS]:
            if len(words) > 1:
                raise TellapartError(
                    f"{wholes[0].name} is a whole method, and joins no other word."
                )
            if (method := cls((), wholes[0])).is_network:
                method.network(Options(), "cpu")
            else:
                _check_whole(method.settings)
            return method
        heads = [word for word in words if word.name in HEADS]
        if len(heads) > 1:
            raise TellapartError(
                f"{given} names {len(heads)} classifiers. To compare several, repeat --method."
            )
        features = tuple(word for word in words if word.name not in HEADS) or (Word("pixels", {}),)
        usual = features[-1].item.usual if len(features) <= 2 else ""
        method = cls(features, heads[0] if heads else parse(usual or "svm")[-1])
        make_steps(features, Look(224, False), None, 0)
        classifier, grid = method.classifier(0)
        classifier.check_grid(grid)
        return method

    @property
    def is_whole(self) -> bool:
        return self.head.name in WHOLES

    @property
    def is_default(self) -> bool:
        """Whether it is the default classifier's ridge heads, at whatever size."""
        return self.names("ridge") and self.head.options.keys() <= {"size"}

    @property
    def settings(self) -> dict[str, Any]:
        """The options of a whole method."""
        return settings_of(self.head)

    @property
    def is_network(self) -> bool:
        return self.head.name in NETWORKS

    def names(self, *words: str) -> bool:
        return any(word.name in words for word in (*self.features, self.head))

    def name(self, chosen: dict[str, Any], without: str = "") -> str:
        """Return the name that trains this method with the ``chosen`` settings and no others."""
        options = dict(self.head.options) | {name: [value] for name, value in chosen.items()}
        options.pop(without, None)
        return "+".join(map(str, [*self.features, Word(self.head.name, options)]))

    def network(self, options: Options, device: str) -> "NetworkClassifier":
        given = {"size": options.size, "device": device, "random_state": options.seed % 2**63}
        if self.names("finetune"):
            given["backbone"] = options.backbone
        estimator: NetworkClassifier = class_of(self.head.item)(
            **given | settings_of(self.head, LISTS)
        )
        estimator.check_settings()
        return estimator

    def classifier(self, seed: int) -> tuple["Classifier", "Grid"]:
        estimator, given = class_of(self.head.item)(**self.head.item.preset), self.head.options
        # Standardising would blow up the rare entries of sparse codes.
        is_sparse = self.names(*CODERS.keys() - DENSE_CODERS)
        suited = {"random_state": seed % 2**32, "standardize": not is_sparse}
        estimator.set_params(
            **{name: suited[name] for name in suited.keys() & estimator.get_params()}
        )
        estimator.set_params(
            **{name: values[0] for name, values in given.items() if len(values) == 1}
        )
        grid = {
            name: values for name, values in estimator.default_grid.items() if name not in given
        }
        if "p" in given and "metric" not in given:
            grid["metric"] = ["lp"]
        return estimator, grid | {name: values for name, values in given.items() if len(values) > 1}


def _check_whole(settings: dict[str, Any]) -> None:
    for name, least, most in (("size", 32, MAX_SIZE), ("blocks", 3, 64), ("copies", 1, 100)):
        check_count(name, settings.get(name, least), least, most)
    check_number("shrink", settings.get("shrink", 1), 1, 64)
    if "backbone" in settings:
        check_choice("backbone", settings["backbone"], OTHER_BACKBONES)
    if settings.get("backbone") == "siglip" and settings.keys() & {"size", "blocks"}:
        raise TellapartError("siglip runs whole, at its own size.")
