"""The summary of a fit as a table, in the user's units."""

from flowmend.flow.model import Flow
from flowmend.report.maps import BARE
from flowmend.report.page import Table
from flowmend.units import Unit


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
        rows.append((f"Noise in {name}", quantity(noise, units.get(name, BARE))))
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
