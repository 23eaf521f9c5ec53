"""Checks docker-compose.yml without Docker: its content, and its commands run as local processes."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
import yaml

from fieldcast.app.core.settings import Settings
from tests.support.web import FIELDCAST_EXECUTABLE, find_free_port, run_process, wait_until

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_compose_has_no_default_secret_or_public_port():
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            assert "PASSWORD" not in name or value.startswith("${POSTGRES_PASSWORD:?")
            assert not name.startswith("FIELDCAST_") or name[10:].lower() in Settings.model_fields
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_docs_list_every_setting():
    guides = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in Settings.model_fields if f"FIELDCAST_{name.upper()}" not in guides] == []


def test_postgres_mounts_the_released_volume_where_the_image_detects_older_data():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    assert (compose["name"], compose["volumes"]) == ("fieldcast", {"database": None})
    assert SERVICES["postgres"]["volumes"] == ["database:/var/lib/postgresql"]
    # The image skips that check if PGDATA is set.
    assert "PGDATA" not in SERVICES["postgres"]["environment"]


def test_dockerfile_uses_the_project_python_version():
    versions = re.findall(r"^FROM python:([\d.]+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert set(versions) == {(ROOT / ".python-version").read_text().strip()}


@pytest.mark.long
def test_service_commands_run_and_health_checks_detect_state(postgres, tmp_path):
    port = str(find_free_port())

    def localize_arguments(arguments):
        return [
            argument.replace("8000", port).replace("0.0.0.0", "127.0.0.1").replace("$$", "$") for argument in arguments
        ]

    def is_healthy(name):
        check_type, *arguments = localize_arguments(SERVICES[name]["healthcheck"]["test"])
        check_command = ["sh", "-c", *arguments] if check_type == "CMD-SHELL" else [sys.executable, *arguments[1:]]
        environment = os.environ | {"FIELDCAST_HOME": str(tmp_path / name)}
        return subprocess.run(check_command, env=environment, capture_output=True).returncode == 0

    subprocess.run([FIELDCAST_EXECUTABLE, *SERVICES["migrate"]["command"]], check=True)
    assert [is_healthy("web"), is_healthy("worker")] == [False, False]
    with ExitStack() as containers:
        for name in ("web", "worker"):
            arguments, log_path = (
                [FIELDCAST_EXECUTABLE, *localize_arguments(SERVICES[name]["command"])],
                tmp_path / f"{name}.log",
            )
            containers.enter_context(run_process(arguments, log_path, FIELDCAST_HOME=str(tmp_path / name)))
        wait_until(lambda: is_healthy("web") and is_healthy("worker"))
        assert httpx2.get(f"http://127.0.0.1:{port}/readyz").json() == {"status": "ok", "worker": True}
        assert "/welcome/" in (tmp_path / "web.log").read_text()
