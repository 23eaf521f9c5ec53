"""Model cache stored in the database and shared by all workers and commands."""

from collections.abc import Callable
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from fieldcast.app.core.code_version import compute_code_version
from fieldcast.app.core.database import begin_transaction, build_upsert, utc_now
from fieldcast.app.core.serialization import deserialize_arrays, serialize_arrays
from fieldcast.app.surveys.service import lock_survey
from fieldcast.app.surveys.tables import CacheEntry, SurveyRow
from fieldcast.models.cache import Arrays, Cache, compute_digest

CACHE_TTL = timedelta(days=30)
ERASURE_TOKEN_KEY = "erasure"
"""Key of the entry whose value changes on each erasure, so that running fits can detect one."""


def erase_cache(session: Session, survey_id: int) -> None:
    """Delete the survey's cache entries and store a new erasure token."""
    session.execute(delete(CacheEntry).filter_by(survey_id=survey_id))
    session.add(CacheEntry(survey_id=survey_id, key=ERASURE_TOKEN_KEY, body=uuid4().bytes))


def load_erasure_token(session: Session, survey_id: int) -> bytes | None:
    return load_cache_entry(session, survey_id, ERASURE_TOKEN_KEY)


def load_cache_entry(session: Session, survey_id: int, key: str) -> bytes | None:
    return session.scalar(select(CacheEntry.body).filter_by(survey_id=survey_id, key=key))


class DatabaseCache(Cache):
    """Buffers new entries and writes them on `__exit__`, so that a fit holds no write lock.

    `erasure_token` is the token read together with the rows; nothing is written if it has changed since.
    `wave_entries` has the cache key of each loaded wave, with the bytes to store if the wave was rebuilt.
    """

    def __init__(self, survey_id: int, erasure_token: bytes | None, wave_entries: dict[str, bytes]) -> None:
        super().__init__()
        self._survey_id = survey_id
        self._pending_entries = {key: body for key, body in wave_entries.items() if body}
        self._used_keys = [ERASURE_TOKEN_KEY, *wave_entries]
        self._erasure_token = erasure_token

    def _load_or_compute(self, key_digest: str, compute: Callable[[], Arrays]) -> Arrays:
        key = compute_digest(compute_code_version(), key_digest)
        with begin_transaction() as session:
            body = load_cache_entry(session, self._survey_id, key)
        if body is not None:
            self._used_keys.append(key)
            return deserialize_arrays(body)
        arrays = compute()
        self._pending_entries[key] = serialize_arrays(arrays)
        return arrays

    def __enter__(self) -> DatabaseCache:
        return self

    def __exit__(self, *_: object) -> None:
        in_survey = CacheEntry.survey_id == self._survey_id
        with begin_transaction() as session:
            lock_survey(session, session.get_one(SurveyRow, self._survey_id))
            if load_erasure_token(session, self._survey_id) != self._erasure_token:
                return
            # SQLite rewrites the whole row on update, so `used_at` is refreshed at most daily.
            needs_refresh = CacheEntry.key.in_(self._used_keys) & (CacheEntry.used_at < utc_now() - timedelta(days=1))
            session.execute(update(CacheEntry).where(in_survey, needs_refresh).values(used_at=utc_now()))
            session.execute(delete(CacheEntry).where(in_survey, CacheEntry.used_at < utc_now() - CACHE_TTL))
            for key, body in sorted(self._pending_entries.items()):
                primary_key, values = {"survey_id": self._survey_id, "key": key}, {"body": body, "used_at": utc_now()}
                statement = build_upsert(CacheEntry).values(primary_key | values)
                session.execute(statement.on_conflict_do_update(index_elements=primary_key, set_=values))
