"""The `add` command."""

from pathlib import Path

from tellapart.cli.jobs import train_into
from tellapart.cli.output import claim_output
from tellapart.core.errors import TellapartError
from tellapart.data.filing import check_is_outside
from tellapart.data.names import class_names
from tellapart.data.supplies import Supply, read_together
from tellapart.model.archive import load
from tellapart.model.model import model_path
from tellapart.search.extending import note_changes, same_options
from tellapart.search.state import State


def run_add(
    path: Path,
    more: Path | None,
    folder: Path | None,
    *,
    label: str | None,
    groups: str | None,
    data: Path | None,
    overwrite: bool,
    started: float,
) -> None:
    model, state = load(path), State.beside(model_path(path))
    if state is None:
        raise TellapartError(
            f"Adding needs the state folder that `train` writes beside a model, and {path} has "
            "none. Train on all of the images."
        )
    supplies = state.supplies(data)
    if not Path(supplies[0].path).exists():
        raise TellapartError(
            f"The run's images are no longer in {supplies[0].path}. Say where they are with --data."
        )
    if more is None and (label or groups):
        raise TellapartError("--class and --groups describe new images. Give their folder too.")
    if more is not None:
        check_is_outside(folder or state.folder, [str(more)])
        added = supplies[0]._replace(
            path=str(more.absolute()),
            pattern=groups,
            label=class_names([label])[0] if label else None,
            multi_label=model.task == "multi-label" and more.is_file(),
            by=supplies[0].by if more.is_file() else (),
        )
        supplies = _with(supplies, added)
    dataset = note_changes(model, state, read_together(supplies))
    with claim_output(
        folder or state.folder, Path(supplies[0].path), overwrite=overwrite or folder is None
    ) as output:
        train_into(output, supplies, dataset, same_options(model, state), started, like=model)


def _with(supplies: list[Supply], added: Supply) -> list[Supply]:
    """A supply that was given before takes its own place, so that its images stand once."""
    for number, supply in enumerate(supplies):
        if Path(supply.path).resolve() == Path(added.path).resolve():
            again = supply._replace(
                label=added.label or supply.label, pattern=added.pattern or supply.pattern
            )
            return [*supplies[:number], again, *supplies[number + 1 :]]
    return [*supplies, added._replace(prefix=f"added {len(supplies)}/")]
