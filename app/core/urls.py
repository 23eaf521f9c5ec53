"""URL builders. Absolute URLs are never built from the Host header, which the client controls."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

from fieldcast.app.core.settings import ensure_data_directory, get_settings

SERVER_URL_FILE = "address"
DEFAULT_SERVER_URL = "http://127.0.0.1:8000"


def build_public_url(path: str = "") -> str:
    """Prefix `path` with the `base_url` setting or, if it is unset, the URL on which `serve` last listened."""
    if base_url := get_settings().base_url:
        return base_url + path
    server_url_path = get_settings().home / SERVER_URL_FILE
    return (server_url_path.read_text() if server_url_path.exists() else DEFAULT_SERVER_URL) + path


def save_server_url(url: str) -> None:
    (ensure_data_directory() / SERVER_URL_FILE).write_text(url)


def build_survey_url(survey_name: str, path: str = "", **query: Any) -> str:
    return append_query(_build_survey_path(survey_name, path), query)


@lru_cache(maxsize=2048)
def _build_survey_path(survey_name: str, path: str) -> str:
    return f"/surveys/{quote(survey_name)}{'/' if path else ''}{quote(path)}"


def append_query(path: str, query: dict[str, Any]) -> str:
    query_string = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{query_string}" if query_string else path
