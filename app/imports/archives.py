"""Expands directories and zip or gzip archives into plain files."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

from fieldcast.app.imports.limits import MAX_INLINE_BYTES, MEGABYTE, enforce_limit
from fieldcast.app.imports.reports import ImportRejectedError, RowError

ARCHIVE_ERRORS = (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, NotImplementedError, RuntimeError)
MAX_ARCHIVE_DEPTH = 3
SAMPLE_BYTES = 4 * MEGABYTE


@dataclass(frozen=True)
class SourceFile:
    """An input file: the `name` shown to the user and the `path` of its contents."""

    name: str
    path: Path
    container: str | None = None
    """The name of the enclosing directory or archive, in which non-table files are tolerated."""

    @property
    def suffix(self) -> str:
        return "" if self.path.is_dir() else PurePosixPath(self.name).suffix.lower()


def _build_natural_sort_key(name: object) -> str:
    """Later files override earlier ones, so "week 10" must sort after "week 9"."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), str(name))


def list_source_files(paths: Sequence[Path]) -> list[SourceFile]:
    """Return a source per file in `paths` and per direct child of each directory, in natural order."""
    sources = []
    for path in paths:
        if path.is_dir():
            sources += [
                SourceFile(child.name, child, path.name or ".")
                for child in sorted(path.iterdir(), key=_build_natural_sort_key)
                if child.is_file() or child.is_dir()
            ]
        elif path.is_file():
            sources.append(SourceFile(path.name, path))
        else:
            raise ImportRejectedError(
                RowError(str(path), "there is no such file or folder", "Check the path.", reason="path-not-found")
            )
    return sources


def extract_archives(sources: Sequence[SourceFile], temp_directory: Path) -> list[SourceFile]:
    """Replace each archive in `sources` with its members, extracted recursively to `temp_directory`."""
    files: list[SourceFile] = []
    written_bytes = 0

    def copy_to_temp_file(stream: IO[bytes] | gzip.GzipFile, name: str) -> Path:
        # Member names and declared sizes are untrusted, so paths are random and bytes are counted.
        nonlocal written_bytes
        with (path := temp_directory / uuid4().hex).open("wb") as output:
            while chunk := stream.read(4 * MEGABYTE):
                enforce_limit("bytes once unpacked", written_bytes := written_bytes + output.write(chunk), name)
        return path

    def iter_members(source: SourceFile) -> Iterator[SourceFile]:
        if source.suffix == ".gz":
            with gzip.open(source.path) as stream:
                yield SourceFile(source.name[:-3], copy_to_temp_file(stream, source.name), source.container)
            return
        with ZipFile(source.path) as archive:
            entries = sorted(
                (entry for entry in archive.infolist() if not entry.is_dir()),
                key=lambda entry: _build_natural_sort_key(entry.filename),
            )
            enforce_limit("files", len(entries), source.name)
            enforce_limit("bytes once unpacked", written_bytes + sum(entry.file_size for entry in entries), source.name)
            for entry in entries:
                with archive.open(entry) as member:
                    yield SourceFile(
                        f"{source.name}/{entry.filename}", copy_to_temp_file(member, source.name), source.name
                    )

    def collect_files(source: SourceFile, depth: int) -> None:
        if source.container and PurePosixPath(source.name).name.startswith((".", "~$")):
            return
        enforce_limit("bytes in a file", source.path.stat().st_size, source.name)
        if source.suffix not in (".zip", ".gz") or depth == MAX_ARCHIVE_DEPTH:
            files.append(source)
            enforce_limit("files", len(files), "The import")
            return
        try:
            for member in iter_members(source):
                collect_files(member, depth + 1)
        except ARCHIVE_ERRORS:
            problem = "the archive is damaged, cut short or protected by a password"
            raise ImportRejectedError(
                RowError(source.name, problem, "Unpack it yourself and import its files.", reason="unreadable-file")
            ) from None

    for source in sources:
        collect_files(source, 0)
    return files


def is_large(sources: Sequence[SourceFile]) -> bool:
    """Return whether `sources` are too large to read in a request, assuming 8:1 for compressed formats."""
    compressed_suffixes = (".zip", ".gz", ".parquet", ".xlsx", ".xlsm", ".ods", ".zsav")
    return (
        sum(source.path.stat().st_size * (8 if source.suffix in compressed_suffixes else 1) for source in sources)
        > MAX_INLINE_BYTES
    )


def sample_source(source: SourceFile, temp_directory: Path) -> SourceFile:
    """Truncate a large text file to the whole lines in its first `SAMPLE_BYTES`, which suffice for mapping."""
    if source.suffix not in (".csv", ".tsv", ".tab", ".txt") or not is_large([source]):
        return source
    with source.path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
    end = head.rfind(b"\n", 0, -1) + 1
    # A UTF-16 newline is two bytes long.
    (path := temp_directory / uuid4().hex).write_bytes(head[: end + (head[end] == 0 and end % 2)])
    return replace(source, path=path)
