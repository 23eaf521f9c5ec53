"""Times every command and job on simulated surveys of three sizes, relative to one dbarts fit.

    python -m benchmarks.commands [small NSFG ten-times] [--keep DIRECTORY] [--steps FIRST LAST] [--cpu]

Each step is a separate process on SQLite, including start-up, and uses the state left by the previous step.
`--keep` retains the files, installations and timings, so that a run can be resumed and `benchmarks.pages` can
reuse it. dbarts needs Rscript, on PATH or named by RSCRIPT. `serve` and `worker` are in `benchmarks.service`.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

from benchmarks.sampler_engines import RSCRIPT, FitJob, run_in_subprocess
from benchmarks.survey_sizes import DESIGN_BY_SIZE, LAST_WAVE_START, SURVEY_NAME
from fieldcast.app.core.terminal import print_status

FIELDCAST_EXECUTABLE = str(Path(sys.executable).with_name("fieldcast"))


class Step(NamedTuple):
    """One timed command or job."""

    label: str
    arguments: str
    """The arguments of `fieldcast`, or `job KIND`."""
    home: str = "home"
    """The `FIELDCAST_HOME` subdirectory; destructive steps use a restored copy."""
    setup: Callable[[Path], None] | None = None


def remove_installation(directory: Path) -> None:
    shutil.rmtree(directory / "home", ignore_errors=True)


def clear_result_cache(directory: Path) -> None:
    with closing(sqlite3.connect(directory / "home" / "fieldcast.sqlite")) as database, database:
        database.execute("DELETE FROM kept_results")


def remove_copies(directory: Path) -> None:
    shutil.rmtree(directory / "copy", ignore_errors=True)
    (directory / "backup").unlink(missing_ok=True)


STEPS = [
    Step("`import`, the whole history", f"import {SURVEY_NAME} history", setup=remove_installation),
    Step(
        "`forecast --model ri-bart`, nothing kept", f"forecast {SURVEY_NAME} --model ri-bart", setup=clear_result_cache
    ),
    Step("First refit", "job refit", setup=clear_result_cache),
    Step("First backtest", "job backtest"),
    Step("`import`, one week", f"import {SURVEY_NAME} week"),
    Step("Weekly refit", "job refit"),
    Step("The backtest after it", "job backtest"),
    Step("The data-quality check after it", "job quality"),
    Step("`forecast`", f"forecast {SURVEY_NAME}"),
    Step("`forecast --model ri-bart`", f"forecast {SURVEY_NAME} --model ri-bart"),
    Step("`recommend`", f"recommend {SURVEY_NAME}"),
    Step("`backtest`", f"backtest {SURVEY_NAME}"),
    Step("`status`", f"status {SURVEY_NAME}"),
    Step("`--help`", "--help"),
    Step("Weekly email", "job digest"),
    Step("Weights for a wave", "job weights"),
    Step("Area estimates for a wave", "job areas"),
    Step(
        "`weights`, on one wave's file",
        "weights tables/sample.csv --responded responded --base-weight base_weight --strata stratum --cluster psu "
        "--ignore wave,*_id,phase2_*,years_of_education,wellbeing_score,ever_married,employment",
    ),
    Step(
        "`areas`, on one wave's file",
        "areas tables/respondents.csv --population tables/population.csv --outcome ever_married --area psu "
        "--count people --person domain --region region",
    ),
    Step("`token create`", "token create benchmark"),
    Step("`user add`", "user add manager@example.org"),
    Step("`migrate`, with nothing to do", "migrate"),
    Step("`export`", f"export {SURVEY_NAME} export.zip"),
    Step("`backup`", "backup backup", setup=remove_copies),
    Step("`restore`", "restore backup", "copy"),
    Step("`tune`", f"tune {SURVEY_NAME}", "copy"),
    Step("`undo`, one week", f"undo {SURVEY_NAME} 2", "copy"),
    Step("A queued import, one week", "job import", "copy"),
    Step("`delete --cases-before`", f"delete {SURVEY_NAME} --cases-before {LAST_WAVE_START} --yes", "copy"),
    Step("`delete`", f"delete {SURVEY_NAME} --yes", "copy"),
]
PAGE_SETUP_STEPS = [step for step in STEPS if step.home == "home" and step.arguments.startswith(("import", "job"))]


def measure_step(step: Step, size: str, directory: Path) -> dict[str, float]:
    """Run `step` and return its wall-clock seconds, CPU seconds and peak memory in MB."""
    if not (directory / "tables").exists():
        # Generated in a subprocess, since a child inherits its parent's peak memory.
        subprocess.run([sys.executable, "-m", "benchmarks.survey_sizes", size, directory], check=True)
    if step.setup:
        step.setup(directory)
    command = [FIELDCAST_EXECUTABLE, *shlex.split(step.arguments)]
    if command[1] == "job":
        command = [sys.executable, "-m", "benchmarks.jobs", command[2], ".", f"Q{DESIGN_BY_SIZE[size].waves - 1}"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FIELDCAST_")}
    environment |= {"FIELDCAST_HOME": str(directory / step.home), "PYTHONPATH": os.pathsep.join(sys.path)}
    # Jobs inherit this from `fieldcast worker`.
    environment.setdefault("OPENBLAS_NUM_THREADS", "1")
    start = perf_counter()
    process = subprocess.Popen(
        command, cwd=directory, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert process.stderr is not None
    stderr = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, stderr.decode()
    return {"wall": perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime, "memory": usage.ru_maxrss / 1024}


def print_report(
    cells_by_size: dict[str, dict[str, str]], dbarts_seconds: float | None, seconds_by_label: dict[str, float]
) -> None:
    print("| | " + " | ".join(cells_by_size) + " | NSFG over dbarts |\n|---|" + "---:|" * (len(cells_by_size) + 1))
    for label, *_ in STEPS:
        ratio = (
            f"{seconds_by_label[label] / dbarts_seconds:.2f}" if dbarts_seconds and label in seconds_by_label else ""
        )
        print(f"| {label} | {' | '.join(cells.get(label, '') for cells in cells_by_size.values())} | {ratio} |")
    if dbarts_seconds:
        print(f"\nOne dbarts fit of 1,500 sweeps at the paper's size: {dbarts_seconds:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "sizes", nargs="*", default=list(DESIGN_BY_SIZE), help=f"Any of {', '.join(DESIGN_BY_SIZE)}, or dbarts."
    )
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--steps", type=int, nargs=2, default=[1, len(STEPS)], help="Rows of the table, from 1.")
    parser.add_argument("--cpu", action="store_true", help="Record processor time, for a machine that is busy.")
    options = parser.parse_args()
    with ExitStack() as stack:
        root = (options.keep or Path(stack.enter_context(TemporaryDirectory()))).resolve()
        root.mkdir(parents=True, exist_ok=True)
        results_path = root / "timings.json"
        results = (
            json.loads(results_path.read_text())
            if results_path.exists()
            else {"cells": {}, "dbarts_seconds": None, "seconds": {}}
        )
        for size in (size for size in options.sizes if size in DESIGN_BY_SIZE):
            for step in STEPS[options.steps[0] - 1 : options.steps[1]]:
                usage = measure_step(step, size, root / size)
                seconds = usage["cpu" if options.cpu else "wall"]
                cell = f"{seconds:.{1 + (seconds < 1)}f} s{'*' * options.cpu}"
                # A child inherits its parent's peak memory, so a lower peak cannot be measured.
                if usage["memory"] > 1.05 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:
                    cell += f", {usage['memory']:,.0f} MB"
                print_status(f"{size}: {step.label}: {cell}")
                results["cells"].setdefault(size, {})[step.label] = cell
                if size == "NSFG":
                    results["seconds"][step.label] = seconds
                results_path.write_text(json.dumps(results))
        if RSCRIPT and ("dbarts" in options.sizes or ("NSFG" in options.sizes and not results["dbarts_seconds"])):
            results["dbarts_seconds"] = run_in_subprocess(FitJob("dbarts", 8843, 300, 500, 1000)).wall_seconds
            results_path.write_text(json.dumps(results))
    print_report(
        {size: results["cells"][size] for size in DESIGN_BY_SIZE if size in results["cells"]},
        results["dbarts_seconds"],
        results["seconds"],
    )


if __name__ == "__main__":
    main()
