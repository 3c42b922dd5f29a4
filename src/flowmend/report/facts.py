"""The summary of a fit as a table, in the user's units."""

from flowmend.flow.model import Flow
from flowmend.report.maps import BARE
from flowmend.report.page import Table
from flowmend.units import Unit

_MOST_SENSORS = 30


def quantity(value: float, unit: Unit, digits: int = 3) -> str:
    rounded = float(f"{value / unit.factor:.{digits}g}")
    return f"{rounded:.12g} {unit.symbol}".rstrip()  # 100, where two digits would give 1e+02


def summary_table(flow: Flow) -> Table:
    summary, units = flow.summary, flow.units
    counts, density = summary["readings"], summary["pressure"]["density"]
    rows = [
        ("Flow", "steady" if summary["steady"] else "unsteady"),
        ("Rows of readings", f"{counts['used']:,} used, {counts['rejected']:,} not used"),
        ("Kinematic viscosity", _viscosity(flow)),
        ("Density", quantity(density, _si(flow, "kg/m^3"), 6) if density else "not given"),
        ("Level of the pressure", summary["pressure"]["gauge"]),
    ]
    for name, noise in summary["noise"].items():
        shared = summary["redundancy"].get(name, 1)
        words = f"; {shared:.2g} neighbours count as one" if shared >= 1.5 else ""
        rows.append((f"Noise in {name}", quantity(noise, units.get(name, BARE)) + words))
    for name, held in summary["held_out"].items():
        error = quantity(held["error"], units.get(name, BARE))
        rows.append((f"Held-out error in {name}", f"{error} (RMS of {held['count']:,})"))
    rows += [
        ("Forces left unbalanced", f"{summary['equations']['imbalance']:.1%}"),
        ("Network", ", ".join(f"{name}: {n:,}" for name, n in summary["network"].items())),
        ("Recipe", summary["recipe"]["name"])
        if "recipe" in summary
        else ("Effort", summary["effort"]),
        ("Seed", summary["seed"]),
    ]
    return Table(("Quantity", "Value"), rows)


def sensor_tables(flow: Flow) -> list[Table]:
    """The noise of each sensor, if there are several: the noisiest first."""
    sensors, names = flow.summary.get("noise_by_sensor", {}), list(flow.summary["noise"])

    def worst(label: str) -> float:
        return max((v / flow.summary["noise"][n] for n, v in sensors[label].items()), default=0)

    def cell(label: str, name: str) -> str:
        noise = sensors[label].get(name)
        return "" if noise is None else quantity(noise, flow.units.get(name, BARE))

    labels = sorted(sensors, key=worst, reverse=True)[:_MOST_SENSORS]
    rows = [(label, *(cell(label, name) for name in names)) for label in labels]
    return [Table(("Sensor", *(f"Noise in {name}" for name in names)), rows)] if rows[1:] else []


def _viscosity(flow: Flow) -> str:
    viscosity, unit = flow.summary["viscosity"], _si(flow, "m^2/s")
    if viscosity["given"]:
        return f"{quantity(viscosity['value'], unit, 4)} (given)"
    if viscosity["identifiable"] and viscosity["std"] is None:
        return f"{quantity(viscosity['value'], unit, 4)} (inferred)"
    if viscosity["identifiable"]:
        return f"{viscosity['value']:.4g} ± {quantity(viscosity['std'], unit, 2)} (inferred)"
    return "cannot be identified"


def _si(flow: Flow, symbol: str) -> Unit:
    return Unit(symbol, 1.0) if flow.units else BARE
