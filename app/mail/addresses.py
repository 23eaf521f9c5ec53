"""Validation and normalisation of email addresses."""

import re
from contextlib import suppress
from email.headerregistry import Address
from email.utils import parseaddr
from urllib.parse import urlsplit

from email_validator import SPECIAL_USE_DOMAIN_NAMES, EmailNotValidError, validate_email

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.settings import get_settings

# Intranet mail servers and the bootstrap account use reserved domains such as `.local` and `localhost`.
SPECIAL_USE_DOMAIN_NAMES.clear()


def normalize_email(text: str) -> str:
    """Return the address in lower case with an IDNA-encoded domain, or raise `InvalidInputError`."""
    address = text.strip().lower()
    # IDNA reserves labels such as `ab--cd`, but they are valid host names, so repeated hyphens are masked.
    masked_address = re.sub(r"(?<![@.])-(?=-)", "0", address) if address.isascii() else address
    with suppress(EmailNotValidError):
        result = validate_email(
            masked_address, allow_smtputf8=False, check_deliverability=False, globally_deliverable=False
        )
        # Mail clients decode RFC 2047 encoded words (`=?...?=`), so an address containing one could be spoofed.
        if result.ascii_email and "=?" not in result.ascii_email:
            return address if address.isascii() else result.ascii_email
    raise InvalidInputError(
        f"{text.strip()[:80]!r} is not an email address, such as name@example.org.", reason="invalid-email"
    )


def get_sender_address() -> Address:
    host = urlsplit(get_settings().base_url or "").hostname or "localhost"
    display_name, address = parseaddr(get_settings().smtp_from or f"fieldcast@{host}")
    username, _, domain = address.partition("@")
    return Address(display_name or "Fieldcast", username, domain)
