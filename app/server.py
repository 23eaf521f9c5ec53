"""Entry points of the web server and worker processes."""

import gc
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from threading import Timer
from time import sleep

from fieldcast.app.accounts.one_time_links import create_setup_url
from fieldcast.app.core.database import get_engine
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.log_config import configure_logging
from fieldcast.app.core.settings import get_settings
from fieldcast.app.core.terminal import print_status
from fieldcast.app.core.urls import build_public_url, save_server_url
from fieldcast.app.jobs.child_process import start_fork_server
from fieldcast.app.jobs.worker import run_background_worker
from fieldcast.app.registry import load_job_types, load_scheduled_tasks

GRACEFUL_SHUTDOWN_SECONDS = 20
WORKER_EXIT_TIMEOUT_SECONDS = 20


def run_server(
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    with_worker: bool = True,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve until interrupted. `on_ready` receives the base URL once the socket listens; port 0 picks a free port."""
    listener = _create_listener(host, port)
    _initialize_process()
    if get_settings().base_url is None:
        display_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url_host = f"[{display_host}]" if ":" in display_host else display_host
        save_server_url(f"http://{url_host}:{listener.getsockname()[1]}")
    get_settings().host_names.add(host.lower())
    with suppress(KeyboardInterrupt), listener, _start_worker() if with_worker else nullcontext():
        # Imported here, so that they overlap with the fork server's imports.
        import uvicorn

        from fieldcast.app.application import create_app

        config = uvicorn.Config(
            create_app(),
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=get_settings().trusted_proxies,
            timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_SECONDS,
        )
        # Excludes library objects from full garbage collections, which pause all requests.
        gc.freeze()
        (on_ready or _print_startup_message)(build_public_url())
        uvicorn.Server(config).run([listener])


def run_worker() -> None:
    """Run a worker without the web server until interrupted."""
    _initialize_process()
    # A flag, because a library can swallow a KeyboardInterrupt that is raised while the worker starts.
    received_signals: list[int] = []
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda signal_number, _: received_signals.append(signal_number))
    with _start_worker():
        while not received_signals:
            sleep(0.1)
        # Bounds the exit if a library thread hangs. Another worker recovers whatever was still running.
        watchdog = Timer(WORKER_EXIT_TIMEOUT_SECONDS, os._exit, [1])
        watchdog.daemon = True
        watchdog.start()


@contextmanager
def _start_worker() -> Iterator[None]:
    # First, so that the fork server imports its libraries while this process imports its own.
    start_fork_server("fieldcast.app.preload")
    from fieldcast.app.runs.storage import enqueue_refits_after_upgrade

    enqueue_refits_after_upgrade()
    with run_background_worker(load_job_types(), load_scheduled_tasks()):
        yield


def _initialize_process() -> None:
    # A long-running process should collect garbage more often than a command.
    gc.set_threshold(50_000)
    configure_logging()
    get_engine()
    # SIGTERM raises KeyboardInterrupt, so that the worker requeues its jobs on shutdown.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise ConflictError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.", reason="cannot-listen"
        ) from None
    # Inherited by connections. Without it, each keep-alive response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _print_startup_message(base_url: str) -> None:
    setup_url = create_setup_url(base_url)
    setup_message = (
        f"\nOpen this one-time link to create the administrator's account:\n{setup_url}" if setup_url else ""
    )
    print_status(f"Fieldcast is at {base_url}{setup_message}")
