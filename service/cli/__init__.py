"""The command line. Each command imports only what it uses, so that `--help` is quick."""

import sys

from softassay.core.errors import InputError
from softassay.service.cli import commissioning, files, operating, sensors, tables  # noqa: F401  # Each adds its commands.
from softassay.service.cli.app import app


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
