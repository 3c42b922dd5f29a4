"""The arguments of `flowmend fit`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def fit(
    source: Annotated[list[str], Argument(help="A case file (.toml), or files of readings.")],
    out: Annotated[
        Path, Option(help="The folder for model.flowmend, summary.json and report.html.")
    ],
    viscosity: Annotated[
        str | None,
        Option(help='Kinematic: a number, a quantity such as "1.0 cSt", or auto (the default).'),
    ] = None,
    density: Annotated[
        str | None, Option(help='A number, or a quantity such as "998 kg/m^3".')
    ] = None,
    axisymmetric: Annotated[
        bool | None, Option(help="The flow is the same all round the x axis; y is the radius.")
    ] = None,
    turbulence: Annotated[
        str | None, Option(help="auto (the default), none, measured (stresses) or eddy.")
    ] = None,
    window: Annotated[
        str | None, Option(help='The last PIV interrogation window, as "32 px" or "1.6 mm".')
    ] = None,
    scale: Annotated[
        str | None, Option(help='For readings in pixels: "0.05 mm/px" or "20 px/mm".')
    ] = None,
    pulse_interval: Annotated[
        str | None, Option(help='For displacements: the time between the images, as "2 ms".')
    ] = None,
    frame_rate: Annotated[
        str | None, Option(help='Makes the frames a time series, as "2 kHz".')
    ] = None,
    average: Annotated[
        bool | None, Option(help="Fit the frames' mean, or join them as parts of one field.")
    ] = None,
    flip_v: Annotated[bool | None, Option(help="Reverse v, where it points against y.")] = None,
    units: Annotated[
        str | None, Option(help='Of the columns that state none, as "mm, m/s".')
    ] = None,
    effort: Annotated[str | None, Option(help="quick, normal (the default) or thorough.")] = None,
    seed: Annotated[int | None, Option(help="Chooses the readings that are held out.")] = None,
    recipe: Annotated[
        str | None, Option(help="A paper's method instead: a-pinn, a-dnn, b-pinn or b-dnn.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="The recipe's number of Adam steps, if not the paper's.")
    ] = None,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    device: Annotated[str, Option(help="cpu or gpu.")] = "cpu",
    workers: Annotated[
        int | None, Option(help="Processes that share a long recording's windows in time.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler's address, in place of those processes.")
    ] = None,
) -> None:
    """Recover velocity, pressure and viscosity from readings."""
    from flowmend.jobs.fit import fit as run

    flow = run(
        source[0] if len(source) == 1 else source,
        out,
        viscosity=viscosity,
        density=density,
        axisymmetric=axisymmetric,
        turbulence=turbulence,
        window=window,
        scale=scale,
        pulse_interval=pulse_interval,
        frame_rate=frame_rate,
        average=average,
        flip_v=flip_v,
        units=units,
        effort=effort,
        seed=seed,
        recipe=recipe,
        steps=steps,
        report=report,
        device=device,
        workers=workers,
        scheduler=scheduler,
        progress=True,
    )
    typer.echo("\n".join(flow.summary["verdict"]))
