"""The worker's entry point: `python start.py SCRATCH_FOLDER`."""

import importlib
import importlib.util
import os
import sys


def main() -> None:
    sys.dont_write_bytecode = True
    folder = os.path.dirname(os.path.abspath(__file__))
    if sys.path and os.path.realpath(sys.path[0]) == os.path.realpath(folder):
        del sys.path[0]  # the modules here must not shadow the user's
    spec = importlib.util.spec_from_file_location("_exportable_worker", os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(spec.name + ".server").serve(sys.argv[1])


if __name__ == "__main__":
    main()
