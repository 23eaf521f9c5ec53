"""Load test of the web and worker processes on a dedicated Postgres server: `python -m benchmarks.service`.

It needs Linux and two otherwise idle cores, and takes about eight minutes. The surveys are simulated.
"""

import argparse
import io
import os
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from http.client import HTTPConnection, HTTPException
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import numpy as np
from sqlalchemy import func, insert, literal, select, update

from fieldcast.app.accounts.roles import grant_role
from fieldcast.app.accounts.sessions import create_browser_session, get_session_cookie_name
from fieldcast.app.accounts.users import ensure_user
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.terminal import print_status
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job
from fieldcast.app.runs.queries import find_current_run
from fieldcast.app.runs.tables import RefitState, Run, RunArtifact
from fieldcast.app.surveys.service import get_or_create_survey, get_survey, mark_survey_changed
from fieldcast.app.web.navigation import MENU_SECTIONS
from fieldcast.models.simulation import Design, simulate
from tests.support.cluster import Cluster, list_active_jobs, upload_tables
from tests.support.databases import run_postgres, use_installation
from tests.support.example_survey import import_and_refit_simulation

DESIGN, WEEK = Design(waves=2, interviewers=10, cases=1000), 6
PAGE_PATHS = [page.path for pages in MENU_SECTIONS.values() for page in pages if not page.is_manager_only]
SECONDS_BETWEEN_PAGES = 2
type Timings = list[float | None]
"""Seconds for each request, or None for an error."""


def create_surveys(names: list[str], directory: Path) -> None:
    """Import the same files into each survey, and copy the first survey's run to avoid identical fits."""
    simulation = simulate(DESIGN, seed=1)
    for week in range(WEEK + 1, WEEK + 4):
        simulation.write(directory / f"week-{week}", week)
    first_survey = import_and_refit_simulation(simulation, WEEK, directory / "start", names[0])
    for name in names[1:]:
        with begin_transaction() as session:
            survey = get_or_create_survey(session, name)
            import_paths(session, survey, [directory / "start"], "benchmark")
            source_run = find_current_run(session, first_survey.id)
            run_fields = {
                key: getattr(source_run, key) for key in ("wave", "as_of_week", "data_version", "settings", "seed")
            }
            session.add(run := Run(survey_id=survey.id, **run_fields))
            session.flush()
            artifacts = select(literal(run.id), RunArtifact.name, RunArtifact.body).filter_by(run_id=source_run.id)
            session.execute(insert(RunArtifact).from_select(["run_id", "name", "body"], artifacts))
            session.add(RefitState(survey_id=survey.id, data_version=survey.data_version, run_id=run.id))
    cancel_jobs()


def cancel_jobs() -> None:
    with begin_transaction() as session:
        session.execute(update(Job).where(Job.state.in_(ACTIVE_STATES)).values(state="cancelled"))


def count_jobs(**filters: str) -> int:
    with begin_transaction() as session:
        return session.scalars(select(func.count()).select_from(Job).filter_by(**filters)).one()


def measure_refit_seconds(names: list[str]) -> float:
    with begin_transaction() as session:
        for name in names:
            mark_survey_changed(session, get_survey(session, name))
    started_at = monotonic()
    while list_active_jobs("refit"):
        sleep(0.2)
    seconds = monotonic() - started_at
    # Cancel the backtests that refits enqueue, which would overlap the next measurement.
    cancel_jobs()
    sleep(1)
    return seconds


class VirtualUser:
    """A manager with a browser session who requests the pages of one survey in a cycle."""

    def __init__(self, index: int, survey: str, port: int) -> None:
        with begin_transaction() as session:
            user = ensure_user(session, f"reader{index}@example.org")
            grant_role(session, user.id, get_survey(session, survey), "manager")
            self.headers = {
                "Cookie": f"{get_session_cookie_name()}={create_browser_session(session, user)}",
                "Accept-Encoding": "gzip",
            }
        self.rng, self.port = random.Random(index), port
        self.paths = cycle(self.rng.sample([build_survey_url(survey, page) for page in PAGE_PATHS], len(PAGE_PATHS)))

    def request_next_page(self) -> float | None:
        started_at, connection = monotonic(), HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", next(self.paths), headers=self.headers)
            response = connection.getresponse()
            response.read()
            return monotonic() - started_at if response.status == 200 else None
        except OSError, HTTPException:
            return None
        finally:
            connection.close()

    def request_pages(self, seconds: float) -> Timings:
        start, timings = monotonic(), []
        for offset in np.arange(self.rng.uniform(0, SECONDS_BETWEEN_PAGES), seconds, SECONDS_BETWEEN_PAGES):
            sleep(max(0, start + offset - monotonic()))
            timings.append(self.request_next_page())
        return timings


def run_virtual_users(
    virtual_users: list[VirtualUser], seconds: float, on_tick: Callable[[], None] = lambda: None
) -> Timings:
    with ThreadPoolExecutor(len(virtual_users)) as pool:
        futures = [pool.submit(virtual_user.request_pages, seconds) for virtual_user in virtual_users]
        while not all(future.done() for future in futures):
            on_tick()
            sleep(1)
    return [timing for future in futures for timing in future.result()]


def get_rss_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def format_latency_table(phases: dict[str, Timings]) -> list[str]:
    """Format latencies relative to the first phase (one user) and the second (no refits)."""
    lines = ["| Pages | Requests | Errors | Median | 95th percentile | Against idle | Against one reader |"]
    lines.append("|---" * 7 + "|")
    percentiles = {
        name: np.percentile([timing for timing in timings if timing], [50, 95]) for name, timings in phases.items()
    }
    single_user, idle, *_ = percentiles.values()
    for name, timings in phases.items():
        times = [f"{seconds * 1000:.0f} ms" for seconds in percentiles[name]]
        ratios = [
            " and ".join(f"{ratio:.1f}×" for ratio in percentiles[name] / baseline) for baseline in (idle, single_user)
        ]
        lines.append(f"| {name} | {len(timings):,} | {timings.count(None)} | {' | '.join(times + ratios)} |")
    return lines


def run_load_test(cluster: Cluster, options: argparse.Namespace) -> list[str]:
    names = [f"survey-{number}" for number in range(options.surveys)]
    create_surveys(names, cluster.directory)
    print_status("Timing one worker, then two")
    cores, queue_length, drain_seconds = sorted(os.sched_getaffinity(0)), options.queue, []
    for worker_count in (1, 2):
        started_at = monotonic()
        cluster.start_worker("taskset", "--cpu-list", str(cores[worker_count - 1]))
        worker_startup_seconds = monotonic() - started_at
        # Warm-up: a worker's first job includes its import time.
        measure_refit_seconds(names[-worker_count:])
        drain_seconds.append(
            measure_refit_seconds(names[(worker_count - 1) * queue_length : worker_count * queue_length])
        )

    print_status("Timing pages without refits")
    started_at = monotonic()
    cluster.start_web()
    web_startup_seconds = monotonic() - started_at
    virtual_users = [VirtualUser(index, names[index % len(names)], cluster.port) for index in range(options.readers)]
    for virtual_user, _ in product(virtual_users, PAGE_PATHS):
        virtual_user.request_next_page()
    phases = {"One reader, nothing else": [virtual_users[0].request_next_page() for _ in PAGE_PATHS * 10]}
    phases[f"{len(virtual_users)} readers, no refits (idle)"] = run_virtual_users(
        virtual_users, min(30, options.seconds)
    )

    print_status("Timing pages during uploads and refits")
    uploads, memory, rejections = cycle(product(range(WEEK + 1, WEEK + 4), names)), [], []
    refits_before = count_jobs(kind="refit", state="done")

    def sample_memory_and_upload() -> None:
        memory.append([get_rss_mebibytes(process.pid) for process in (cluster.web_process, *cluster.workers.values())])
        if len(list_active_jobs("refit")) < 4:
            week, name = next(uploads)
            rejections.append(upload_tables(cluster.api, name, cluster.directory / f"week-{week}").status_code != 202)

    phases[f"{len(virtual_users)} readers during refits"] = run_virtual_users(
        virtual_users, options.seconds, sample_memory_and_upload
    )

    lines = format_latency_table(phases)
    lines += ["", "| Memory, by fifth of the load | 1 | 2 | 3 | 4 | 5 |", "|---" * 6 + "|"]
    for name, memory_samples in zip(("Web", "Worker 1", "Worker 2"), np.transpose(memory), strict=True):
        lines.append(
            f"| {name} | {' | '.join(f'{interval.max():.0f} MiB' for interval in np.array_split(memory_samples, 5))} |"
        )
    lines += ["", f"| {queue_length} queued refits | One worker | Two workers | Ratio |", "|---" * 4 + "|"]
    one_worker, two_workers = drain_seconds
    lines.append(f"| Time to clear | {one_worker:.1f} s | {two_workers:.1f} s | {one_worker / two_workers:.2f} |")
    refit_count, failed_count = count_jobs(kind="refit", state="done") - refits_before, count_jobs(state="failed")
    summary = (
        f"{len(rejections)} uploads ({sum(rejections)} refused) and {refit_count} refits; {failed_count} jobs failed"
    )
    startup_summary = f"`serve` starts in {web_startup_seconds:.1f} s, and `worker` in {worker_startup_seconds:.1f} s."
    return [*lines, "", f"{len(names)} surveys. In {options.seconds} s of load: {summary}. {startup_summary}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"surveys": 50, "readers": 50, "seconds": 300, "queue": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with (
        TemporaryDirectory() as directory,
        run_postgres(options="-c fsync=on") as postgres,
        use_installation(Path(directory) / "home", postgres.create_database()),
        redirect_stdout(io.StringIO()),
        Cluster(Path(directory)) as cluster,
    ):
        lines = run_load_test(cluster, options)
    print("\n".join(lines))


if __name__ == "__main__":
    main()
