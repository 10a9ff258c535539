"""Joins a cluster, or starts a Ray that stays on loopback."""

import atexit
import logging
import os
import secrets
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, services, utils

from xpose_ray.errors import SetupError
from xpose_ray.workspace.temporary import TemporaryFolder

CONNECT_TIMEOUT_S = 5
LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"
_SUBMIT_THERE = "An http address serves only `ray job submit`; a command joins a cluster by its head's HOST:PORT."

# One for the life of the process, since Ray reads it only once.
_TOKEN = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
_own_addresses: set[str] = set()


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Uses the caller's Ray if there is one, else the cluster at `address` or `RAY_ADDRESS`, else one of its own."""
    if ray.is_initialized():
        yield
        return
    if not sys.stderr.isatty():
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    with TemporaryFolder("home") as home:
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            if cluster := address_to_join(address):
                _join(cluster)
            else:
                _start_own(home)
            if callable(on_terminate) and threading.current_thread() is threading.main_thread():
                # Ray has put its own in place, which dumps the native stack.
                signal.signal(signal.SIGTERM, on_terminate)
            yield
        finally:
            ray.shutdown()


def keep_session(address: str | None = None) -> None:
    """For a dataset, which runs after the function that made it has returned."""
    if not ray.is_initialized():
        session = ExitStack()
        session.enter_context(ray_session(address))
        atexit.register(session.close)


def address_to_join(setting: str | None) -> str | None:
    """None if a command would start a Ray of its own."""
    address = setting or os.environ.get("RAY_ADDRESS") or "local"
    if not address.startswith(("http://", "https://")):
        return None if address == "local" else address
    if setting:
        raise SetupError(f"run.ray_address is {setting}. {_SUBMIT_THERE}")
    logging.getLogger(__name__).warning("Running on this machine, though RAY_ADDRESS is set. %s", _SUBMIT_THERE)
    return None


def has_cluster(address: str | None) -> bool:
    """Whether a session would use a Ray that is already running."""
    return ray.is_initialized() or address_to_join(address) is not None


def is_own() -> bool:
    """Whether this process is connected to a Ray that it started for itself."""
    return ray.is_initialized() and ray.get_runtime_context().gcs_address in _own_addresses


def _join(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.port:
            # Ray itself would try a dead address for many minutes.
            socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
        ray.init(address=address, logging_level=logging.WARNING)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"No Ray cluster answers at {address} ({error}). Start it, or unset run.ray_address and RAY_ADDRESS."
        ) from error


def _start_own(home: Path) -> None:
    user_home = _home_variables(Path.home())
    # Ray would keep this cluster's token in the borrowed home, where its workers do not look.
    with _environment({**loopback_environment(home), "RAY_AUTH_TOKEN": _TOKEN}), _in_groups_of_their_own():
        # Ray read this variable when it was imported.
        ray_constants.ENABLE_RAY_CLUSTER = False
        # "local" ignores the address that a killed head leaves behind, on which a bare `ray.init()` hangs.
        ray.init(
            address="local",
            include_dashboard=False,
            logging_level=logging.WARNING,
            runtime_env={"env_vars": user_home, "worker_process_setup_hook": f"{__name__}.settle_worker"},
        )
    _own_addresses.add(ray.get_runtime_context().gcs_address)


@contextmanager
def _in_groups_of_their_own() -> Iterator[None]:
    """Keeps a signal for the command's process group from Ray, which ends a driver at once if its raylet dies first.

    Only Linux ends such processes with their parent. Elsewhere Ray needs the group to find them.
    """
    popen = services.ConsolePopen
    if sys.platform == "linux" and utils.detect_fate_sharing_support():
        services.ConsolePopen = partial(popen, process_group=0)  # type: ignore[assignment, misc]
    try:
        yield
    finally:
        services.ConsolePopen = popen  # type: ignore[misc]


def settle_worker() -> None:
    """Ray Train's cleaner polls the dashboard of whichever cluster it finds. This one has no dashboard."""
    os.environ["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
    cleaner = logging.getLogger("ray.train.v2._internal.execution.controller.placement_group_cleaner")
    cleaner.addFilter(lambda record: "State API" not in record.getMessage())


def loopback_environment(home: Path) -> dict[str, str]:
    """The variables under which a Ray head neither listens on the network nor probes cloud metadata addresses.

    A head asks those addresses which cloud it is in, even with usage statistics off, unless its home folder has a
    cluster config. So it is given `home` as a home of its own; workers get the user's back, for caches and keys.
    """
    (home / LAUNCHER_CONFIG).write_text("provider: {type: local}\n")
    return {
        **_home_variables(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        # A head from `ray start` still reports that its statistics are off, unless it has nowhere to.
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def _home_variables(home: Path) -> dict[str, str]:
    """On Windows, Python finds the home folder by `USERPROFILE` and ignores `HOME`."""
    return dict.fromkeys(("HOME", "USERPROFILE"), str(home))


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update({name: before[name] for name in variables if name in before})
