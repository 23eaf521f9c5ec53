"""Installation settings, read from `FIELDCAST_*` environment variables."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from fieldcast.app.core.errors import InvalidInputError


class Settings(BaseSettings):
    """One field per environment variable: `base_url` is read from `FIELDCAST_BASE_URL`."""

    model_config = SettingsConfigDict(env_prefix="FIELDCAST_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("fieldcast"), description="The data folder.")
    database_url: str | None = Field(None, description="A Postgres URL; by default a SQLite file in the data folder.")
    base_url: str | None = Field(None, description="The address at which users reach Fieldcast, for links.")
    allowed_hosts: str = Field("", description="Host names to answer to besides the base URL's, with commas between.")
    trusted_proxies: str = Field(
        "127.0.0.1,::1", description="The addresses or networks whose X-Forwarded-For header is believed."
    )
    session_hours: float = Field(168, gt=0, le=8760, description="How long a sign-in lasts.")
    password_sign_in: bool = Field(True, description="Whether passwords work; if not, only single sign-on does.")
    oidc_issuer: str | None = Field(None, description="The OpenID Connect provider's issuer URL.")
    oidc_client_id: str | None = Field(None, description="Fieldcast's client id at that provider.")
    oidc_client_secret: SecretStr | None = Field(None, description="Fieldcast's client secret at that provider.")
    oidc_trust_email: bool = Field(
        False, description="Believe email addresses that the provider does not call verified."
    )
    jobs_per_worker: int = Field(1, ge=1, description="How many refits a worker runs at once; the same on all workers.")
    job_niceness: int = Field(19, ge=0, le=19, description="How far jobs give way to other programs; 0 for not at all.")
    job_minutes: float = Field(30, gt=0, description="The time limit of a refit.")
    long_job_minutes: float = Field(360, gt=0, description="The time limit of tuning and other long jobs.")
    takeover_seconds: float = Field(30, ge=3, description="How long a worker may be silent before its jobs move on.")
    log_level: Literal["debug", "info", "warning", "error"] | None = Field(
        None,
        description="`info`, or `warning` in a terminal. `debug` adds errors' text, which can quote data.",
    )
    smtp_host: str | None = Field(None, description="The mail server; with none, mails stay in the outbox.")
    smtp_port: int | None = Field(None, ge=1, le=65535, description="By default 587, 465 or 25, by the security.")
    smtp_security: Literal["starttls", "tls", "plain"] = Field("starttls", description="How mail is encrypted.")
    smtp_username: str | None = Field(None, description="The name with which to sign in to the mail server.")
    smtp_password: SecretStr = Field(SecretStr(""), description="The password that goes with it.")
    smtp_from: str | None = Field(None, description="The sender; by default fieldcast@ the host of the base URL.")
    smtp_ca_file: Path | None = Field(None, description="Certificates to trust instead of the system's, as PEM.")
    smtp_timeout: float = Field(60, gt=0, le=600, description="Seconds to wait for each answer of the mail server.")

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+/?", url):
            raise ValueError("give a scheme and host with no path, such as https://fieldcast.example.org")
        return url and url.rstrip("/").lower()

    @property
    def uses_tls(self) -> bool:
        return (self.base_url or "").startswith("https:")

    @cached_property
    def host_names(self) -> set[str]:
        """Host names accepted in the Host header."""
        candidates = ["localhost", urlsplit(self.base_url or "").hostname or "", *self.allowed_hosts.split(",")]
        return {name.strip().lower() for name in candidates} - {""}


@cache
def get_settings() -> Settings:
    """Return the cached settings. Raises `InvalidInputError` naming each invalid environment variable."""
    try:
        return Settings()
    except ValidationError as error:
        field_errors = [
            field_error | {"loc": [f"FIELDCAST_{part}".upper() for part in field_error["loc"]]}
            for field_error in error.errors()
        ]
        raise InvalidInputError.from_validation_errors(field_errors) from None


def ensure_data_directory() -> Path:
    """Return the data directory, creating it with mode 0700 if it does not exist."""
    get_settings().home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return get_settings().home
