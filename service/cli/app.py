"""The application that the commands join, and the arguments that they share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

app = Typer(
    help="A streaming soft sensor: estimates product quality from plant tags, and learns from late lab results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="The TOML configuration.")]
History = Annotated[list[Path], Argument(metavar="HISTORY...", help="History files, or a service's store.")]
Shard = Annotated[str | None, Option(metavar="NAME", help="The process for the sensors with this `shard`.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")]
ReportFile = Annotated[Path | None, Option("--report", help="Write an HTML report to this file.")]
