"""The model file: safetensors, with a JSON description, a format version and a checksum."""

import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from flowmend.case import Domain
from flowmend.errors import InputError, RunError
from flowmend.files import PathLike, replacing
from flowmend.flow.family import Family
from flowmend.flow.form import Form
from flowmend.flow.long.chain import Chain
from flowmend.flow.model import Flow
from flowmend.flow.network import Network
from flowmend.flow.reach import Reach
from flowmend.flow.recipes.deep import DeepNetwork
from flowmend.flow.scales import Scales
from flowmend.units import Unit

FORMAT_VERSION = 2


def save(model: Flow | Family, path: PathLike) -> None:
    """A family's flows are described under "runs", and their tensors named "0/...", "1/..."."""
    if isinstance(model, Family):
        runs = list(zip(model.flows, model.inputs, strict=True))
        described = {"runs": [_describe(flow) | {"inputs": inputs} for flow, inputs in runs]}
        flows = {f"{number}/": flow for number, flow in enumerate(model.flows)}
    else:
        described, flows = _describe(model), {"": model}
    tensors = {
        prefix + name: np.ascontiguousarray(tensor)
        for prefix, flow in flows.items()
        for name, tensor in flow.network.tensors().items()
    }
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise RunError(f"{path}: not written, because the model holds values that are not finite.")
    description = json.dumps(described, allow_nan=False)
    metadata = {
        "format": "flowmend",
        "format_version": str(FORMAT_VERSION),
        "description": description,
        "checksum": _checksum(description, tensors),
    }
    with replacing(path) as draft:
        draft.write_bytes(serialise(tensors, metadata))


def load(path: PathLike) -> Flow | Family:
    """Open a model that `fit` or a model's `save` wrote."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata["format"] != "flowmend":
                raise ValueError("it is another program's")
            if (version := int(metadata["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: has format version {version}, which is newer than this flowmend's "
                    f"{FORMAT_VERSION}. Upgrade flowmend to open it."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["checksum"] != _checksum(metadata["description"], tensors):
            raise ValueError("its checksum does not match")
        described = json.loads(metadata["description"])
        if "runs" not in described:
            return _restore(described, tensors, "")
        runs = described["runs"]
        flows = (_restore(run, tensors, f"{number}/") for number, run in enumerate(runs))
        return Family(tuple(flows), tuple(run["inputs"] for run in runs))
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot be opened. Give the path of the model.flowmend that fit wrote."
        ) from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: is damaged, or is not a flowmend model ({cause}). "
            "Copy it again from its source, or repeat the fit."
        ) from error


def _describe(flow: Flow) -> dict[str, Any]:
    return {
        "form": asdict(flow.form),
        "scales": asdict(flow.scales),
        "reach": asdict(flow.reach),
        "domain": flow.domain.to_json(),
        "units": {name: asdict(unit) for name, unit in flow.units.items()},
        "fitted_viscosity": flow.fitted_viscosity,
        "summary": flow.summary,
    }


def _restore(described: dict[str, Any], tensors: dict[str, np.ndarray], prefix: str) -> Flow:
    own = {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
    # Format 1 holds only plane flows, and those that fluid leaves have a third head.
    form = Form(**described.get("form", {"leaky": len(own.get("weights", ())) == 3}))
    is_recipe, kind = "recipe" in described["summary"], Chain if "joins" in own else Network
    return Flow(
        DeepNetwork.from_tensors(own) if is_recipe else kind.from_tensors(own, form),
        Scales(**described["scales"]),
        Reach(**described["reach"]),
        Domain.from_json(described["domain"]),
        {name: Unit(**unit) for name, unit in described["units"].items()},
        described["fitted_viscosity"],
        described["summary"],
    )


def _checksum(description: str, tensors: dict[str, np.ndarray]) -> str:
    total = zlib.crc32(description.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].ravel().view(np.uint8).data, total)
    return f"{total:08x}"
