import subprocess
import sys

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.surveys.service import get_or_create_survey


def test_status_command_imports_no_web_or_numerical_libraries(sqlite):
    with begin_transaction() as session:
        get_or_create_survey(session, "study")
    script = "import sys; from fieldcast.app.cli import cli; cli(['status', 'study'], standalone_mode=False)"
    result = subprocess.run([sys.executable, "-c", f"{script}; print(*sys.modules)"], capture_output=True, check=True)
    assert not {"fastapi", "numpy", "pyarrow", "alembic"} & set(result.stdout.decode().split())
