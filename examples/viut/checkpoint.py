"""A run's whole state in one safetensors file, which holds no pickle."""

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from prep import PrepError

from .model import ViUT

NAME = "checkpoint.safetensors"


def save(run: Path, model: ViUT, optimiser: torch.optim.Optimizer, **notes: Any) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor for name, tensor in state.items()}
    run.mkdir(parents=True, exist_ok=True)
    # A job that is killed while writing must leave the previous checkpoint.
    partial = run / f"{NAME}.partial"
    header = {"notes": json.dumps(notes | {"config": asdict(model.config)})}
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial, header)
    partial.replace(run / NAME)


def notes(run: Path) -> dict[str, Any]:
    try:
        with safe_open(run / NAME, "pt") as file:
            return dict(json.loads(file.metadata()["notes"]))
    except (OSError, SafetensorError) as error:
        raise PrepError(f"Cannot read {run / NAME}: {error}. Give the folder of a training run.") from None


def load(run: Path, model: ViUT, optimiser: torch.optim.Optimizer | None = None) -> None:
    parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in load_file(run / NAME).items():
        part, name = key.split("/")
        parts[part][name] = tensor
    model.load_state_dict(parts.pop("model"))
    if optimiser:
        optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(n): state for n, state in parts.items()}})
