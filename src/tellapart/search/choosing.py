"""Which way a run finds its model: by the search, or among the methods that were named."""

from dataclasses import replace

from tellapart.core.errors import TellapartError
from tellapart.search.entrant import Outlook, Winner
from tellapart.search.entrants import Entrants
from tellapart.search.labelled import FOLDS
from tellapart.search.menu import WITHOUT_WEIGHTS
from tellapart.search.method import Method
from tellapart.search.options import Options


def methods_of(options: Options) -> tuple[list[Method], bool]:
    """Return the methods that were named, and whether they are to be averaged."""
    given = options.methods or ("default",)
    is_average = any(isinstance(one, str) and "&" in one for one in given)
    if is_average and len(given) > 1:
        raise TellapartError("An average, with &, cannot be compared with further methods.")
    methods = [Method.of(one) for one in (given[0].split("&") if is_average else given)]
    if not all(method.names("default") for method in methods):
        if options.fast:
            raise TellapartError("--fast chooses the method, so it cannot be given one.")
        stays = [one for one in methods if one.features or one.names("tiles")]
        if options.exportable and stays:
            raise TellapartError(f"{stays[0].name({})} has no ONNX form, which --exportable asks.")
    return methods, is_average


def choose(methods: list[Method], entrants: Entrants, *, is_average: bool) -> Winner:
    from tellapart.search.contest import best_of, each_of

    bench, options = entrants.bench, entrants.bench.options
    is_open = len(methods) == 1 and methods[0].names("default")
    if is_open and (bench.weights or options.budget or options.exportable or options.fast):
        from tellapart.search.budgeted import Search
        from tellapart.search.race import is_for_a_network

        _note_lack_of_weights(entrants)
        if is_for_a_network(entrants):
            entrants.use_folds(1)
            winner = best_of(each_of([Method.of("cnn")], entrants), entrants)
            return winner._replace(outlook=Outlook([winner.parts[0].name], [], None, False))
        # Leaving out each group in turn is free only for ridge heads.
        entrants.use_folds(FOLDS if options.budget else None)
        return Search(entrants)()
    methods = _spelled_out(methods, entrants)
    has_others = any(not method.is_network for method in methods)
    if any(method.is_network for method in methods) and not (is_average and has_others):
        entrants.use_folds(1)
    elif not all(method.names("ridge") for method in methods):
        entrants.use_folds(FOLDS)
    if is_average:
        return _average(methods, entrants)
    if len(methods) == 1 and methods[0].is_whole:
        [only] = each_of(methods, entrants)
        assert only.blend is not None
        return Winner(entrants.labelled, only.build(), only.blend, [only])
    return best_of(each_of(methods, entrants), entrants)


def _average(methods: list[Method], entrants: Entrants) -> Winner:
    from tellapart.search.contest import each_of, settled
    from tellapart.search.field import Field

    field, networks = Field(entrants, takes_all=True), [one for one in methods if one.is_network]
    for method in (one for one in methods if not one.is_network):
        if tried := list(each_of([method], entrants)):
            field.add(settled(tried, entrants) if method.features else tried[0])
    for entrant in each_of(networks, entrants):
        field.add(entrant)
    return field.winner()


def _note_lack_of_weights(entrants: Entrants) -> None:
    if not entrants.bench.weights:
        entrants.bench.ledger.note(
            "No pretrained weights are used: the model learns from these images alone, which is "
            "less accurate."
        )


def _spelled_out(methods: list[Method], entrants: Entrants) -> list[Method]:
    """Replace "default" by what it means with the weights at hand."""
    named = [method for method in methods if not method.names("default")]
    if len(named) == len(methods):
        return methods
    _note_lack_of_weights(entrants)
    if entrants.bench.weights:
        return [Method.of("ridge"), *named]
    return [*(replace(Method.of(name), is_optional=True) for name in WITHOUT_WEIGHTS), *named]
