"""`python -m exportable`."""

import sys

from exportable.cli import main

if __name__ == "__main__":
    sys.exit(main())
