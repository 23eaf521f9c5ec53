"""Imported once by the fork server, so that jobs start with the libraries loaded.

It must open no connection and leave no thread running.
"""

import gc
import signal
from contextlib import suppress

from fieldcast.app.core.database import get_database_url
from fieldcast.app.jobs.child_process import lower_session_priority
from fieldcast.app.registry import load_job_types, load_metadata

# Ctrl-C is for the worker, whose exit also ends this process.
signal.signal(signal.SIGINT, signal.SIG_IGN)
# An import that fails here fails again in the job that needs it, where the error is recorded.
with suppress(Exception):
    # Including the modules that a refit imports lazily.
    import pyarrow.parquet  # noqa: F401
    import scipy.linalg  # noqa: F401
    from numba.core.registry import cpu_target

    import fieldcast.app.cli
    import fieldcast.app.pipeline.refit
    import fieldcast.app.records.bulk
    import fieldcast.models.bart.runner  # noqa: F401

    load_metadata()
    load_job_types()
    # Numba registers all its types and functions before it loads the first kernel.
    cpu_target.target_context.refresh()
# With SQLite the web server shares this session, so a job's own niceness is enough.
if get_database_url().get_backend_name() != "sqlite":
    with suppress(OSError):
        lower_session_priority()
# The garbage collector would otherwise touch, and so copy, every page that the jobs share.
gc.freeze()
