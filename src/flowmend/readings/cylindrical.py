"""Tables in z and r. The axis becomes x, the radius y, and u, v, w axial, radial and swirl."""

import numpy as np

NAMES = {
    "r": "r rpos posr rposition radius radialposition radialcoordinate rcoordinate",
    "axial": "axialposition axialcoordinate",
    "ua": "axialvelocity velocityaxial uaxial vaxial uax",
    "ur": "ur vr velr rvelocity velocityr radialvelocity velocityradial uradial vradial",
    "us": "utheta vtheta uθ vθ uphi vphi uφ vφ swirl swirlvelocity tangentialvelocity "
    "azimuthalvelocity",
}
_COMPONENTS = {"ua": "u", "ur": "v", "us": "w"}


def renaming(names: list[str | None], letters: list[bool]) -> dict[str | None, str | None]:
    """What each name stands for, if the header is cylindrical; else nothing.

    `letters` marks the labels that are a bare u, v or w. None stands for one that is in doubt.
    """
    axis = next((name for name in ("axial", "x", "z") if name in names), None)
    if "y" in names and not {"u", "v"} & set(names) and {"ua", "ur"} <= set(names):
        return dict(_COMPONENTS.items())  # as Fluent writes them
    if "r" not in names or "y" in names or axis is None:
        return {}
    renamed: dict[str | None, str | None] = {axis: "x", "r": "y"}
    renamed.update(_COMPONENTS.items())
    if axis == "z":
        bare = {name for name, letter in zip(names, letters, strict=True) if letter}
        axial_first = names.index("z") < names.index("r")
        if "w" in names and not (axial_first and {"u", "v", "w"} <= bare):
            renamed |= {"w": "u", "u": "v", "v": "w"}  # the textbook's order: r, θ, z
            renamed |= {"w_std": "u_std", "u_std": "v_std", "v_std": "w_std"}
        elif not axial_first:
            renamed |= dict.fromkeys(bare)
    return renamed


def transverse(x: np.ndarray, y: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """A "radial" velocity across a whole diameter, as the component along y.

    Some laboratories write that component, which changes sign across the axis, and others the
    outward one, which does not. Read rightly, the two halves cancel, but for the share of u that
    a tilted camera adds.
    """
    outward = np.where(y < 0, -v, v)
    known = np.isfinite(x + y + v)
    below, above = np.flatnonzero(known & (y < 0)), np.flatnonzero(known & (y > 0))
    if not (len(below) and len(above)):
        return outward
    from scipy.spatial import KDTree

    places = np.column_stack([x, abs(y)])
    mirrored = above[KDTree(places[above]).query(places[below])[1]]
    axial, station = np.nan_to_num(u[below]), np.unique(x[below], return_inverse=True)[1]
    station *= len(below) > 5 * (station.max() + 1)  # scattered places share one tilt

    def left_over(candidate: np.ndarray) -> float:
        both = candidate[below] + candidate[mirrored]
        tilt = np.bincount(station, both * axial) / (np.bincount(station, axial**2) + 1e-300)
        return float(np.linalg.norm(both - tilt[station] * axial))

    return min(outward, v, key=left_over)
