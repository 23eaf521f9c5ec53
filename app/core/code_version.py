"""Hash of the installed source, which invalidates cached results and triggers a refit after an upgrade."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from fieldcast.models.cache import compute_digest


@cache
def compute_code_version() -> str:
    """Digest of the source code and the pandas version; entries written by another version are never used."""
    directories = [Path(str(files(package))) for package in ("fieldcast.app", "fieldcast.models")]
    sources = [source for directory in directories for source in sorted(directory.rglob("*.py"))]
    return compute_digest([sha256(source.read_bytes()).digest() for source in sources], version("pandas"))
