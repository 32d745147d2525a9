"""Lending a job the workers of a Ray cluster."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from tellapart._version import __version__
from tellapart.core.errors import TellapartError
from tellapart.core.settings import thread_count
from tellapart.core.threads import in_order, work_alone

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_PER_CORE, _RETRIES, _MOST_KEPT = 3, 5, 4
_SECONDS_TO_CONNECT = 10
_kept: dict[str, Any] = {}
"""In a worker: what its latest jobs share, so that a graph is started only once."""


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray, self._task = ray, ray.remote(num_cpus=1, max_retries=_RETRIES)(_work)

    def map(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Iterable[Item | None],
    ) -> Iterator[Result | None]:
        """Yield ``function(shared, item)`` in order, and None for None.

        Ray runs a lost worker's task again, and each result is taken once.
        """
        ray, references = self._ray, list[Any]()

        def submit(item: Item | None) -> Future[Result | None]:
            if item is None:
                (nothing := Future[Result | None]()).set_result(None)
                return nothing
            references[:] = references or [ray.put(shared)]
            return self._task.remote(__version__, function, references, item).future()

        window = _TASKS_PER_CORE * max(1, int(ray.cluster_resources().get("CPU", 1)))
        try:
            yield from in_order(submit, items, window)
        except ray.exceptions.RayError as error:
            raise TellapartError(
                f"The Ray cluster failed: {str(error).strip().splitlines()[-1][:300]} Every node "
                f"needs tellapart {__version__}. Finished work is kept for a rerun."
            ) from error


current: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def on_ray(address: str | None) -> Iterator[None]:
    """Within this, images go through backbones and features on Ray.

    ``address`` is ``"local"`` to start Ray on this machine, a cluster's ``"host:port"``, or None to
    change nothing. If the program has started Ray itself, that is used.
    """
    if address is None:
        yield
        return
    with tempfile.TemporaryDirectory() as home:
        with _environment(private_settings(Path(home)) if address == "local" else {}):
            try:
                import ray
            except ImportError:
                raise TellapartError("--ray needs the 'ray' extra: pip install ray") from None
            if is_ours := not ray.is_initialized():
                _connect(ray, address)
        token = current.set(Cluster(ray))
        try:
            yield
        finally:
            current.reset(token)
            if is_ours:
                ray.shutdown()


def private_settings(home: Path) -> dict[str, str]:
    """Return the environment for a Ray that only this user can reach, and that calls no one."""
    # Even with its reports off, Ray asks cloud metadata services who hosts it, unless this exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _connect(ray: Any, address: str) -> None:
    own = {"num_cpus": thread_count(), "include_dashboard": False} if address == "local" else {}
    try:
        if address not in ("local", "auto"):  # Ray itself would try for many minutes.
            place = urlsplit(address if "//" in address else f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), _SECONDS_TO_CONNECT).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own)
    except Exception as error:  # Ray and gRPC raise many kinds.
        raise TellapartError(
            f"Cannot reach Ray at {address} ({str(error)[:200]}). Give local, or HOST:PORT."
        ) from error


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _work(
    version: str, function: Callable[[Any, Any], Any], references: list[Any], item: Any
) -> Any:
    import ray

    if version != __version__:
        raise TellapartError(f"A node has tellapart {__version__}.")
    if (key := references[0].hex()) not in _kept:
        if len(_kept) >= _MOST_KEPT:
            del _kept[next(iter(_kept))]
        _kept[key] = ray.get(references[0])
    work_alone()
    return function(_kept[key], item)
