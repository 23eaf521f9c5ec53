"""Released public names must stay; new ones may be added."""

import json
from pathlib import Path

import pytest

from fieldcast.app.application import create_app
from tests.end_to_end.public_names import collect_public_names, find_removed_names, parse_names
from tests.support.synthetic_areas import simulate_country
from tests.support.synthetic_samples import simulate_sample_frame
from tests.support.web import run_cli

RELEASED_NAMES = parse_names(Path(__file__).with_name("released_names.txt").read_text("utf-8"))
# Each command's arguments, and the API schema that its `--json` output follows.
JSON_COMMANDS = {
    "import": ("example interviewers.csv", "ImportView"),
    "forecast": ("example", "Forecast"),
    "recommend": ("example", "Recommendation"),
    "backtest": ("example --waves 1 --model multilevel", "Backtest"),
    "tune": ("example", "Tuning"),
    "weights": ("sample.csv --responded responded --benchmarks bench_* --outcomes answer --models lasso", "Report"),
    "areas": (
        "respondents.csv --population population.csv --outcome answer --area county --count people --person age,sex "
        "--method mrp",
        "AreaReport",
    ),
}


@pytest.fixture(scope="module")
def api_schemas():
    return create_app().openapi()["components"]["schemas"]


def iter_missing_fields(value, schema, api_schemas):
    """Yield `Schema.field` for each field of `schema`, at any depth, that the JSON `value` lacks."""
    if "$ref" in schema:
        schema = api_schemas[schema["$ref"].rpartition("/")[2]]
    for alternative in schema.get("anyOf", []):
        yield from iter_missing_fields(value, alternative, api_schemas)
    if isinstance(value, list):
        for item in value:
            yield from iter_missing_fields(item, schema.get("items", {}), api_schemas)
    elif isinstance(value, dict):
        fields = schema.get("properties", {})
        yield from (f"{schema['title']}.{name}" for name in fields.keys() - value.keys())
        for name, item in value.items():
            item_schema = fields.get(name, schema.get("additionalProperties"))
            if isinstance(item_schema, dict):
                yield from iter_missing_fields(item, item_schema, api_schemas)


def test_no_released_name_is_removed():
    assert find_removed_names(RELEASED_NAMES, collect_public_names()) == []


def test_comparison_reports_removals_and_ignores_additions():
    released_names = parse_names("command a | --json --seed\ncommand b |")
    current_names = parse_names("command a | --json --wave\ncommand c |")
    assert find_removed_names(released_names, current_names) == ["command a | --seed", "command b"]


def test_every_released_json_command_is_checked():
    json_commands = {group.split()[-1] for group, names in RELEASED_NAMES.items() if "--json" in names}
    assert json_commands == {*JSON_COMMANDS, "status"}


def test_status_json_has_a_row_count_for_each_imported_table(example_survey):
    row_counts = json.loads(run_cli("status", "example", "--json").stdout)["rows"]
    assert all(row_counts[table] > 0 for table in ("waves", "interviewers", "cases", "calls", "timesheets"))


@pytest.mark.parametrize("name", JSON_COMMANDS)
def test_command_json_has_every_field_of_its_api_schema(name, example_survey, api_schemas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    population = simulate_country()
    population.table.to_csv("population.csv", index=False)
    population.draw_respondents(600).to_csv("respondents.csv", index=False)
    simulate_sample_frame(400).to_csv("sample.csv", index=False)
    Path("interviewers.csv").write_text("interviewer_id,name\nnew,New hire\n")
    arguments, schema_name = JSON_COMMANDS[name]

    output = json.loads(run_cli(name, *arguments.split(), "--json").stdout)

    assert isinstance(output, dict)
    assert set(iter_missing_fields(output, api_schemas[schema_name], api_schemas)) == set()
