"""The arguments of `flowmend serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def serve(
    config: Annotated[Path, Argument(help="guard.toml: the plant, its sensors and its links.")],
    shadow: Annotated[
        bool, Option("--shadow", help="Only record: send nothing to the controller.")
    ] = False,
) -> None:
    """Run the guard live, over MQTT, Modbus or OPC UA, with a dashboard."""
    from flowmend.jobs.serve import serve as run

    run(config, shadow, progress=True)
