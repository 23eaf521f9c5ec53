"""The entire API on a live server: Schemathesis fuzzing, and the examples in docs/api.md run verbatim."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.example_survey import EXAMPLE_SURVEY_NAME, EXAMPLE_WEEK, import_and_refit_simulation
from tests.support.web import run_cli

pytestmark = pytest.mark.long
API_DOCS_PATH = Path(__file__).parents[2] / "docs" / "api.md"
MAX_EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")


def create_api_token():
    return run_cli("token", "create", "tests").stdout.strip()


def assert_no_server_error(server, wave, directory):
    """Fuzz with the real survey and wave as path parameters; otherwise most requests would get 404."""
    (directory / "schemathesis.toml").write_text(
        f'[parameters]\n"path.survey" = "{EXAMPLE_SURVEY_NAME}"\n"path.wave" = "{wave}"\n'
    )
    program = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    options = ["--checks", "not_a_server_error", "--phases", "fuzzing", "--max-examples", MAX_EXAMPLES, "--seed", "1"]
    options += ["--no-shrink", "--continue-on-failure", "--suppress-health-check", "all", "--request-timeout", "120"]
    header = ["--header", f"Authorization: Bearer {create_api_token()}"]
    process = subprocess.run([*program, *options, *header], cwd=directory, capture_output=True, text=True)
    print(process.stdout[-20_000:], process.stderr)
    assert process.returncode == 0
    assert server.log_path.read_text().count('"status": 200') > 50


def test_fuzzed_requests_cause_no_server_error(example_survey, start_server, tmp_path):
    assert_no_server_error(start_server(), example_survey.wave, tmp_path)


def test_fuzzed_requests_cause_no_server_error_on_postgres(postgres, example_simulation, start_server, tmp_path):
    import_and_refit_simulation(example_simulation, EXAMPLE_WEEK, tmp_path / "files")
    assert_no_server_error(start_server(), example_simulation.survey.waves[-1].name, tmp_path)


@pytest.mark.parametrize(("language", "program"), [("sh", "bash -e"), ("python", sys.executable), ("r", "Rscript")])
def test_documented_api_examples_run(example_survey, start_server, tmp_path, language, program):
    if language == "sh" and not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl and jq are not installed")
    if language == "r" and (not shutil.which(program) or subprocess.call([program, "-e", "library(httr2)"])):
        pytest.skip("R with httr2 is not installed")
    example_survey.simulation.write(tmp_path / "files", EXAMPLE_WEEK + 1)
    code_blocks = re.findall(
        rf"```{language}\n(.*?)```", API_DOCS_PATH.read_text().partition("## Examples")[2], re.DOTALL
    )
    (script := tmp_path / "example").write_text("".join(code_blocks).replace("Q3", example_survey.wave))
    environment = {"FIELDCAST_URL": start_server(with_worker=True).url, "FIELDCAST_TOKEN": create_api_token()}
    arguments = [*program.split(), script]
    output = subprocess.check_output(
        arguments, cwd=tmp_path / "files", env=os.environ | environment, text=True, timeout=600
    )
    assert re.search(rf"Week {EXAMPLE_WEEK + 1}: [\d.]+ hours", output)
