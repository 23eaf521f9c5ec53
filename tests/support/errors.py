"""Assertions on the stable `reason` of an error, so that no test depends on the wording of its message."""

import re

import pytest


def raises_reason(error_class, reason):
    """Like `pytest.raises`, for an error with this `reason`."""
    return pytest.raises(error_class, check=lambda error: error.reason == reason)


def get_error_reason(response):
    """The `reason` of a problem+json response or an error page, or None."""
    if "json" in response.headers.get("content-type", ""):
        return response.json().get("reason")
    match = re.search(r'data-error-reason="([\w-]+)"', response.text)
    return match and match[1]
