"""ORM models for the import history and for pending uploads."""

from sqlalchemy import ForeignKey, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base


class UploadChunk(Base):
    """A chunk of a file that awaits confirmation or a worker. Workers share only the database."""

    __tablename__ = "upload_chunks"

    import_id: Mapped[int] = mapped_column(ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"))
    file_name: Mapped[str]
    data: Mapped[bytes] = mapped_column(LargeBinary)
