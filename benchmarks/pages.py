"""Times every page, download and API request on live servers with simulated surveys of three sizes.

    python -m benchmarks.pages [small NSFG ten-times] [--keep DIRECTORY] [--requests 20] [--all]

The servers run on copies of the installations of `benchmarks.commands`, which `--keep` shares. Rows are added for
the runs, jobs and audit entries of earlier weeks. `--all` lists every URL.
"""

import argparse
import io
import re
import shutil
import tomllib
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from urllib.parse import urlsplit

import httpx2
import numpy as np
from sqlalchemy import insert

from benchmarks.commands import PAGE_SETUP_STEPS, measure_step
from benchmarks.survey_sizes import DESIGN_BY_SIZE, SURVEY_NAME, WEEK
from fieldcast.app.accounts.sessions import get_session_cookie_name
from fieldcast.app.accounts.tables import AuditEntry
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.tables import Job
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.service import get_survey
from tests.support.crawler import crawl_site, to_url_pattern
from tests.support.databases import use_installation
from tests.support.web import Users, run_server

TARGET_MS, TARGET_RATIO, SLOWEST_COUNT = 150, 1.5, 5
API_PREFIX = f"/api/v1/surveys/{SURVEY_NAME}"
# Exports are linear in the size of the history, and are timed by the command `export`.
EXPORT_PATH = "/export"
type Timings = dict[str, np.ndarray]
"""Milliseconds as (server, request), by URL pattern."""


def warm_wave_cache(home: Path) -> None:
    """Cache the waves as a refit does; a retained installation may hold another code version's entries."""
    with use_installation(home), load_inputs(1).open_cache():
        pass


def insert_historical_rows(wave_count: int) -> None:
    with begin_transaction() as session:
        survey = get_survey(session, SURVEY_NAME)
        wave_weeks = [(f"Q{wave}", week) for wave in range(1, wave_count) for week in range(1, 13)]
        run = {"survey_id": survey.id, "data_version": 0, "settings": {}, "seed": 0}
        session.execute(insert(Run), [run | {"wave": wave, "as_of_week": week} for wave, week in wave_weeks])
        session.add_all(Job(kind="refit", survey_id=survey.id, state="done") for _ in wave_weeks * 3)
        entry = {"actor": "manager@example.org", "action": "Import", "detail": "", "survey_id": survey.id}
        session.execute(insert(AuditEntry), [entry | {"survey_name": SURVEY_NAME}] * 10 * len(wave_weeks))


class BenchmarkClient(httpx2.Client):
    """An administrator's client for a dedicated server. Records the latency of the first request to each URL."""

    def __init__(self, home: Path, size: str, exit_stack: ExitStack) -> None:
        with use_installation(home):
            insert_historical_rows(DESIGN_BY_SIZE[size].waves)
            administrator = Users(SURVEY_NAME).administrator
            server = exit_stack.enter_context(run_server(home, FIELDCAST_LOG_LEVEL="info"))
            cookies = {get_session_cookie_name(): administrator.session_secret}
        headers = {"Authorization": administrator.headers["Authorization"]}
        super().__init__(base_url=server.url, cookies=cookies, headers=headers, timeout=300, trust_env=False)
        self.wave, self.first_request_ms = f"Q{DESIGN_BY_SIZE[size].waves}", dict[str, float]()

    def get(self, url: str) -> httpx2.Response:  # type: ignore[override]
        response = super().get(url, follow_redirects=True)
        self.first_request_ms.setdefault(self.normalise_url(url), 1000 * response.elapsed.total_seconds())
        return response

    def normalise_url(self, url: str) -> str:
        return re.sub(rf"/surveys/{SURVEY_NAME}(/waves/{self.wave})?", "/…", to_url_pattern(url))

    def discover_urls(self) -> dict[str, str]:
        """Return all linked URLs and all GET routes that need no secret, keyed by normalised URL."""
        # Links with `?run=` duplicate every page.
        urls = list(crawl_site(self, should_follow=lambda link: "run=" not in link and EXPORT_PATH not in link))
        wave_url = f"{API_PREFIX}/waves/{self.wave}"
        case = self.get(f"{wave_url}/cases?state=active&order=attempts").json()["cases"][0]
        queries = {"case": f"?id={case['case_id']}", "interviewer": f"?id={case['interviewer_id']}"}
        for path in list_routes("GET"):
            route_url = path.format_map(defaultdict(lambda: "1", survey=SURVEY_NAME, wave=self.wave, table="calls"))
            urls.append(route_url + queries.get(path.rsplit("/")[-1], ""))
        filters = "?team=North&where=region=South&where=domain=A"
        urls += [
            f"{root}/{path}{filters}"
            for root in (wave_url, f"/surveys/{SURVEY_NAME}")
            for path in ("fieldwork", "cases")
        ]
        valid_urls = (
            candidate_url
            for candidate_url in urls
            if EXPORT_PATH not in candidate_url and not self.get(candidate_url).is_client_error
        )
        return {self.normalise_url(url): url for url in valid_urls}

    def measure_writes(self) -> dict[str, float]:
        """Return the milliseconds of one call of each write route. The pages' forms call the same functions."""
        wave_url, ms_by_label = f"{API_PREFIX}/waves/{self.wave}", {}

        def send_timed_request(label: str, method: str, url: str, body: object = None) -> httpx2.Response:
            response = self.request(method, url, json=body)
            assert response.is_success, response.text
            ms_by_label[label] = 1000 * response.elapsed.total_seconds()
            return response

        send_timed_request("A what-if", "POST", f"{wave_url}/what-if", {"budget": 1e6})
        plan = {"switch_week": WEEK + 2, "end_week": WEEK + 4, "fraction": 0.4}
        send_timed_request("One plan", "POST", f"{wave_url}/plan", plan)
        send_timed_request(
            "Saving a scenario", "POST", f"{wave_url}/scenarios", {"name": "Cut", "controls": {"budget": 1e6}}
        )
        send_timed_request("A test email", "POST", f"{API_PREFIX}/emails/test", {"email": "manager@example.org"})
        send_timed_request("Asking for weights", "POST", f"{API_PREFIX}/weights", {"wave": self.wave})
        send_timed_request(
            "Adopting a switch, with its subsample", "POST", f"{wave_url}/decisions", plan | {"note": "A trial."}
        )
        row = {"interviewer_id": "0001", "date": "2026-01-06", "hours": 3}
        push_response = send_timed_request(
            "Pushing a row", "POST", f"{API_PREFIX}/tables/timesheets/rows", {"rows": [row]}
        )
        send_timed_request("Undoing it", "POST", f"{API_PREFIX}/imports/{push_response.json()['import_id']}/undo")
        send_timed_request("Changing a setting", "PATCH", f"{API_PREFIX}/settings", {"prices": {"interview": 41}})
        return ms_by_label


def list_routes(method: str) -> list[str]:
    """Return the paths with `method` from the route list that the permission tests verify."""
    routes_by_role = tomllib.loads((files("tests.app.accounts") / "routes.toml").read_text())
    entries = (route.replace(":path", "").split() for routes in routes_by_role.values() for route in routes)
    return [path for route_method, path in entries if route_method == method]


def measure_latency(clients: list[BenchmarkClient], urls: list[str], request_count: int) -> np.ndarray:
    """Return (server, request) milliseconds. Requests are interleaved, so that all servers see the same noise."""
    times = np.zeros((len(clients), request_count))
    for request_index in range(request_count):
        for server_index, client in enumerate(clients):
            started_at = perf_counter()
            client.get(urls[server_index]).raise_for_status()
            times[server_index, request_index] = 1000 * (perf_counter() - started_at)
    return times


def print_table(heading: str, sizes: list[str], rows: dict[str, list]) -> None:
    print(f"| {heading} | {' | '.join(sizes)} |\n|---|{'---:|' * len(sizes)}")
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(cell if isinstance(cell, str) else f'{cell:,.0f} ms' for cell in cells)} |")
    print()


def print_report(
    sizes: list[str], reads: Timings, downloads: Timings, first_request_ms: list[dict[str, float]], list_all: bool
) -> None:
    p95_ms = np.array([np.quantile(times, 0.95, axis=1) for times in reads.values()])
    slowest_names = sorted(reads, key=lambda name: -max(ms_by_url[name] for ms_by_url in first_request_ms))
    summary = {
        "The median address, at its 95th percentile": np.median(p95_ms, axis=0),
        "The slowest address, at its 95th percentile": p95_ms.max(axis=0),
        f"Addresses over {TARGET_MS} ms": [str(count) for count in (p95_ms > TARGET_MS).sum(axis=0)],
        f"The slowest of {len(downloads)} downloads": np.max(
            [np.median(download_ms, axis=1) for download_ms in downloads.values()], 0
        ),
        **{
            f"The first request of `{name}`": [ms_by_url[name] for ms_by_url in first_request_ms]
            for name in slowest_names[:SLOWEST_COUNT]
        },
    }
    print_table(f"{len(reads)} pages and API reads", sizes, summary)
    medians = {name: np.median(times, axis=1) for name, times in (reads | downloads if list_all else reads).items()}
    ratios = {name: times[-1] / times[-min(2, len(sizes))] for name, times in medians.items()}
    listed_names = sorted(ratios, key=lambda name: -ratios[name])[: None if list_all else SLOWEST_COUNT]
    rows = {f"`{name}`": [*medians[name], f"{ratios[name]:.2f}"] for name in listed_names}
    print_table("Medians, by how much they grow", [*sizes, "Last two's ratio"], rows)
    print(f"{sum(ratios[name] > TARGET_RATIO for name in reads)} grow by more than {TARGET_RATIO} times.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=list(DESIGN_BY_SIZE))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--requests", type=int, default=20)
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()

    # A server prints its log when it stops.
    with TemporaryDirectory() as temporary_directory, redirect_stdout(io.StringIO()), ExitStack() as exit_stack:
        clients = []
        for size in options.sizes:
            directory = (options.keep or Path(temporary_directory)).resolve() / size
            for step in [] if (directory / "home").exists() else PAGE_SETUP_STEPS:
                measure_step(step, size, directory)
            warm_wave_cache(directory / "home")
            home = shutil.copytree(directory / "home", Path(temporary_directory, f"served-{size}"))
            clients.append(BenchmarkClient(home, size, exit_stack))
        urls_by_client = [client.discover_urls() for client in clients]
        reads, downloads = {}, {}
        common_names = [
            name for name in urls_by_client[0] if all(name in url_by_name for url_by_name in urls_by_client)
        ]
        for name in common_names:
            urls = [url_by_name[name] for url_by_name in urls_by_client]
            if "content-disposition" in clients[0].get(urls[0]).headers:
                downloads[name] = measure_latency(clients, urls, 1)
            else:
                reads[name] = measure_latency(clients, urls, options.requests)
        writes = [client.measure_writes() for client in clients]

    print_report(options.sizes, reads, downloads, [client.first_request_ms for client in clients], options.all)
    print_table("Writes", options.sizes, {label: [ms_by_label[label] for ms_by_label in writes] for label in writes[0]})
    paths = [urlsplit(urls_by_client[0][name]).path for name in reads | downloads]
    untimed_routes = [
        route_path
        for route_path in list_routes("GET")
        if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", route_path), path) for path in paths)
    ]
    print(f"Not timed: {', '.join(f'`{route}`' for route in untimed_routes)}")


if __name__ == "__main__":
    main()
