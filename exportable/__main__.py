"""`python -m exportable`."""

from exportable.cli import run

if __name__ == "__main__":
    run()
