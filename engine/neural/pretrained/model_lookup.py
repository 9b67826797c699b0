"""Locating the pretrained model that `init` names, and validating its `config.json`. Does not import torch."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from engine.errors import UserError
from engine.files import expand_home

XLM_MODEL_TYPE = "xlm"
_FAMILIES = {"bert": "BERT", "xlm-roberta": "XLM-R", XLM_MODEL_TYPE: "XLM"}


def restrict_hub_to_downloads() -> None:
    """Call this before importing `huggingface_hub` or `transformers`.

    For a model with only `.bin` weights, transformers would ask a remote service to convert them and to open a pull
    request. The hub's client would fetch a registry for its telemetry.
    """
    os.environ.update(DISABLE_SAFETENSORS_CONVERSION="1", HF_HUB_DISABLE_TELEMETRY="1")


def resolve_model_location(model: str, config_directory: Path) -> str:
    """Return the path of `model` relative to `config_directory` if it is a directory, or else `model` as a hub id."""
    path = config_directory / expand_home(model)
    return str(path) if path.is_dir() else model


def _fetch_config_path(model: str, config_directory: Path) -> Path:
    path = config_directory / resolve_model_location(model, config_directory)
    if path.is_dir():
        return path / "config.json"
    restrict_hub_to_downloads()
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json"))
    except Exception as error:  # the hub's client raises both huggingface_hub and HTTP library exceptions
        raise UserError(
            f"init = {model!r} is not a directory in {config_directory}, "
            f"and the download from the Hugging Face hub failed ({type(error).__name__}). "
            "Check the name and the network, or set init to a local directory"
        ) from error


def check_pretrained_model(model: str, config_directory: Path, layers: int | None = None) -> None:
    if not find_spec("transformers"):
        raise UserError(
            f'init = {model!r} needs transformers. Run `pip install ".[pretrained]"` in the macd-tui checkout'
        )
    path = _fetch_config_path(model, config_directory)
    try:
        config: dict[str, Any] = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"init = {model!r} is not a Hugging Face model: cannot read {path}") from error
    family = config.get("model_type")
    if family not in _FAMILIES:
        raise UserError(f"init = {model!r} is of type {family!r}; use a model of {', '.join(_FAMILIES.values())}")
    supported_values = {
        "hidden_act": ("gelu", "relu"),
        "position_embedding_type": ("absolute",),
        "is_decoder": (False,),
        "causal": (False,),
    }
    for name, values in supported_values.items():
        if config.get(name, values[0]) not in values:
            raise UserError(f"init = {model!r} has {name} = {config[name]!r}, which is not supported")
    available_layer_count = config.get("num_hidden_layers", config.get("n_layers"))
    if layers and available_layer_count and layers > available_layer_count:
        raise UserError(f"init_layers is {layers}, but {model!r} has only {available_layer_count} layers")
