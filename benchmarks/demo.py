"""Times `make demo` in a fresh clone until the forecast is displayed: `python -m benchmarks.demo`."""

import os
import re
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from tests.support.web import find_free_port, launch_chromium

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    with TemporaryDirectory() as directory, launch_chromium() as browser:
        subprocess.run(["git", "clone", "--quiet", REPOSITORY_ROOT, "clone"], cwd=directory, check=True)
        clone, started_at = Path(directory, "clone"), perf_counter()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("FIELDCAST")}
        environment["FIELDCAST_HOME"] = str(Path(directory, "home"))
        subprocess.run(["make", ".venv/synced"], cwd=clone, env=environment, check=True, capture_output=True)
        installed_at = perf_counter()
        command = ["make", "demo", f"PORT={find_free_port()}"]
        process = subprocess.Popen(
            command, cwd=clone, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        try:
            assert process.stderr is not None
            link = next(match[0] for line in process.stderr if (match := re.search(r"http\S+/enter/\S+", line)))
            link_printed_at = perf_counter()
            page = browser.new_page()
            page.goto(link)
            page.locator("#advice").wait_for(timeout=600_000)
            displayed_at = perf_counter()
        finally:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()
    print(
        "| Installing | Then, to the link | Then, to the forecast | From installed to the forecast |\n"
        + "|---:" * 4
        + "|"
    )
    durations = (
        installed_at - started_at,
        link_printed_at - installed_at,
        displayed_at - link_printed_at,
        displayed_at - installed_at,
    )
    print("| " + " | ".join(f"{duration:.0f} s" for duration in durations) + " |")


if __name__ == "__main__":
    main()
