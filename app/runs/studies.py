"""Storage of a survey's studies: its latest backtest and tuning result."""

from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.core.serialization import Codec, build_json_codec
from fieldcast.app.core.stored_formats import FORMAT_VERSION
from fieldcast.app.runs.tables import Study
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.hours.results import Tuning

BACKTEST = build_json_codec("backtest", Backtest)
TUNING = build_json_codec("tuning", Tuning)


def store_study[T](session: Session, survey_id: int, codec: Codec[T], data_version: int, result: T) -> None:
    study = Study(survey_id=survey_id, kind=codec.name, data_version=data_version, body=codec.encode(result))
    study.format_version, study.created_at = FORMAT_VERSION, utc_now()
    session.merge(study)


def load_backtest(session: Session, survey_id: int) -> Backtest | None:
    return _load_study(session, survey_id, BACKTEST)


def load_tuning(session: Session, survey_id: int) -> Tuning | None:
    return _load_study(session, survey_id, TUNING)


def _load_study[T](session: Session, survey_id: int, codec: Codec[T]) -> T | None:
    study = session.get(Study, (survey_id, codec.name))
    return codec.decode(study.body, study.format_version) if study else None
