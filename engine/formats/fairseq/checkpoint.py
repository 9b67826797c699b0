"""Reading a fairseq checkpoint without fairseq, and without running anything that its pickle names."""

import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from engine.errors import UserError
from engine.formats.fairseq.legacy_checkpoint import load_legacy_file


@dataclass
class Checkpoint:
    settings: dict[str, Any]
    """The settings of the model and the task, flattened and named after fairseq-train's flags."""
    weights: dict[str, Tensor]


class _Placeholder:
    """Replaces every class and function that a pickle names. It only stores the pickled state."""

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _create_empty_mapping(*_: object) -> OrderedDict[Any, Any]:
    return OrderedDict()


def _get_substitute(name: str) -> Any:
    return _create_empty_mapping if name.endswith(".defaultdict") else _Placeholder


def _load_state(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        return load_legacy_file(path, _get_substitute)
    # torch prefers its own allowed names, such as those that rebuild tensors, to these.
    substitutes = [(_get_substitute(name), name) for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)]
    with torch.serialization.safe_globals(substitutes):  # type: ignore[arg-type]
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _unwrap_value(value: Any) -> Any:
    """Replace the placeholders of argparse's Namespace and omegaconf's nodes by the values that they held."""
    if isinstance(value, _Placeholder):
        state = value.state if isinstance(value.state, dict) else {}
        return _unwrap_value(state.get("_content", state.get("_val", state)))
    return {key: _unwrap_value(item) for key, item in value.items()} if isinstance(value, dict) else value


def _flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flattened: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flattened |= _flatten_settings(value, f"{prefix}{key}_")
        else:
            flattened[prefix + key] = value
    return flattened


def _extract_settings(state: dict[str, Any]) -> dict[str, Any]:
    """Read "args", which fairseq wrote before it adopted Hydra, or else "cfg"."""
    if state.get("args") is not None:
        return dict(_unwrap_value(state["args"]))
    config = _unwrap_value(state["cfg"])
    model, task = config["model"], config["task"]
    return {**task, "task": task.get("_name"), "arch": model.get("_name"), **_flatten_settings(model)}


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        state = _load_state(path)
        weights = {name: weight.float() for name, weight in state["model"].items()}
        return Checkpoint(_extract_settings(state), weights)
    except OSError:
        raise
    except Exception as error:  # a damaged or foreign pickle can fail in any way
        raise UserError(
            f"{path} is not a fairseq checkpoint that can be read safely ({type(error).__name__}). "
            "It may be truncated, or contain code"
        ) from error
