"""Makes a Python that the script starts part of the job. It may be of any version."""

import os
import sys


def main():  # type: () -> None
    import importlib
    import runpy

    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the environment's own, which this one hides
    except ImportError:
        sys.modules[__name__] = this
    if sys.version_info[:2] >= OLDEST and os.path.isdir(os.environ.get("EXPORTABLE_JOB", "")):
        start = runpy.run_path(os.path.join(os.path.dirname(os.path.dirname(folder)), "start.py"))
        start["load"]("child").join(os.environ["EXPORTABLE_JOB"])


OLDEST = (3, 8)
main()
