"""The `flowmend` command. Each module here handles one command's arguments and nothing else."""

import gc
import io
import os
import sys

import typer

from flowmend.cli.demo import demo
from flowmend.cli.derive import derive
from flowmend.cli.export import export
from flowmend.cli.fit import fit
from flowmend.cli.guard import guard
from flowmend.cli.inspect import inspect
from flowmend.cli.plan import plan
from flowmend.cli.predict import predict
from flowmend.cli.serve import serve
from flowmend.cli.simulate import simulate
from flowmend.cli.study import study
from flowmend.errors import FlowmendError

app = typer.Typer(
    help="Physics-informed virtual sensors for flows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, derive, export, fit, guard, inspect, plan, predict, serve, simulate, study):
    app.command()(command)


def main() -> None:
    gc.set_threshold(200_000)  # else the collector takes a tenth of a quick fit, in the imports
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # spares a search of every package
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot carry ν or Δ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except FlowmendError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # and as long again at exit
