"""API token scopes and lifetime limits."""

from typing import Literal

Scope = Literal["manage", "read", "view", "import", "metrics"]
SCOPE_LABELS: dict[Scope, str] = {
    "manage": "Read, import and change",
    "read": "Read only",
    "view": "Read only, without pay",
    "import": "Import only",
    "metrics": "Service metrics only",
}
DEFAULT_TOKEN_LIFETIME_DAYS = 365
MAX_TOKEN_LIFETIME_DAYS = 3650
