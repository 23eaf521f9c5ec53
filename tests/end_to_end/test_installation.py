"""Installs Fieldcast outside the checkout, from a wheel and from git, and runs it on real and sample data."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.long

CHECKOUT = Path(__file__).resolve().parents[2]
UV = shutil.which("uv") or str(CHECKOUT / ".tools/bin/uv")


def build_install_script(source):
    """Return the README's install commands, with `source` in place of the checkout."""
    code_blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "README.md").read_text("utf-8"), re.DOTALL)
    (script,) = [block for block in code_blocks if "pip install .\n" in block]
    return script.replace("pip install .\n", f"pip install {shlex.quote(str(source))}\n")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run([UV, "--quiet", "build", CHECKOUT, "--out-dir", directory], check=True)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def run_fieldcast(request, tmp_path_factory):
    """A function that runs the command installed by the README's steps, and returns its JSON output."""
    directory = tmp_path_factory.mktemp(request.param)
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{CHECKOUT.as_uri()}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("FIELDCAST", "PYTHON"))}
    environment |= {
        "HOME": str(directory),
        "FIELDCAST_HOME": "home",
        "PIP_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "pip-cache"),
        # An interpreter that uv downloaded is not on PATH.
        "PATH": os.pathsep.join([str(Path(sys.base_prefix) / "bin"), os.environ["PATH"]]),
    }
    options = {"cwd": directory, "env": environment, "stdout": subprocess.PIPE, "text": True, "check": True}
    script = build_install_script(source) + "command -v fieldcast"
    executable = Path(subprocess.run(["bash", "-ec", script], **options).stdout.splitlines()[-1])
    assert executable.is_relative_to(directory)

    def run_command(*arguments):
        return json.loads(subprocess.run([executable, *map(str, arguments)], **options).stdout or "null")

    return run_command


def test_wheel_contains_all_templates_assets_and_migrations(wheel):
    wheel_files = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in wheel_files if ".dist-info" not in name} == {"fieldcast"}
    directories = ("app", "models", "templates", "static", "migrations")
    tracked_files = subprocess.run(
        ["git", "ls-files", *directories], cwd=CHECKOUT, check=True, capture_output=True, text=True
    )
    assert {f"fieldcast/{name}" for name in tracked_files.stdout.splitlines()} - wheel_files == set()


def test_sample_forecast_matches_recent_hours_and_plan_fits_budget(run_fieldcast, shared_directory):
    run_fieldcast("import", "sample", shared_directory / "samples/survey")
    assert run_fieldcast("status", "sample", "--json")["rows"]["calls"] == 62063
    forecast, recommendation = (
        run_fieldcast("forecast", "sample", "--json"),
        run_fieldcast("recommend", "sample", "--json"),
    )
    timesheets = pd.read_csv(shared_directory / "samples/survey/timesheets.csv")
    last_two_weeks = timesheets["hours"][timesheets["date"] >= "2021-01-18"].sum()
    assert (forecast["wave"], forecast["as_of_week"], forecast["weeks"]) == ("Q6", 8, [11, 12])
    assert forecast["total"]["hours"]["mean"] == pytest.approx(last_two_weeks, rel=0.25)
    assert recommendation["action"] in ("continue", "switch")
    assert recommendation["best"]["cost"]["mean"] < 90_000


def test_ess_calls_give_estimated_hours_and_accurate_interview_count(run_fieldcast, shared_directory):
    run_fieldcast("import", "ess", shared_directory / "data/ess7-uk/survey")
    arguments = ("ess", "--wave", "main", "--as-of-week", 12, "--json")
    forecast, recommendation = run_fieldcast("forecast", *arguments), run_fieldcast("recommend", *arguments)
    assert forecast["weeks"] == list(range(20, 28))
    assert forecast["diagnostics"]["hours_source"] == "calls"
    (scheduled_plan,) = [plan for plan in recommendation["plans"] if plan["planned"]]
    assert scheduled_plan["interviews"]["mean"] == pytest.approx(1792, rel=0.15)


def test_real_hours_fall_within_forecast_interval(run_fieldcast, shared_directory):
    run_fieldcast("import", "hours", shared_directory / "data/real-hours")
    forecast = run_fieldcast("forecast", "hours", "--wave", "W37", "--as-of-week", 10, "--json")
    timesheets = pd.read_csv(shared_directory / "data/real-hours/timesheets.csv", dtype={"interviewer_id": "str"})
    roster = [interviewer["interviewer_id"] for interviewer in forecast["interviewers"]]
    observed_hours = timesheets["hours"][
        timesheets["date"].between("2017-03-20", "2017-04-02") & timesheets["interviewer_id"].isin(roster)
    ]
    assert forecast["total"]["hours"]["low"] < observed_hours.sum() < forecast["total"]["hours"]["high"]
    assert forecast["total"]["cost"] is None


def test_pymc_bart_gives_forecast_and_advice_on_real_calls(run_fieldcast, shared_directory, tmp_path):
    run_fieldcast("import", "ess-pymc", shared_directory / "data/ess7-uk/survey")
    arguments = ("ess-pymc", "--wave", "main", "--as-of-week", 12, "--json")
    default_hours = run_fieldcast("forecast", *arguments)["total"]["hours"]
    forecast = run_fieldcast("forecast", *arguments, "--model", "pymc-bart")
    assert forecast["model"] == "pymc-bart"
    assert default_hours["low"] < forecast["total"]["hours"]["mean"] < default_hours["high"]

    (tmp_path / "survey.toml").write_text('[forecast]\nmodel = "pymc-bart"\n')
    run_fieldcast("import", "ess-pymc", tmp_path / "survey.toml")
    assert run_fieldcast("forecast", *arguments)["total"] == forecast["total"]
    (scheduled_plan,) = [plan for plan in run_fieldcast("recommend", *arguments)["plans"] if plan["planned"]]
    assert scheduled_plan["interviews"]["mean"] == pytest.approx(1792, rel=0.15)
