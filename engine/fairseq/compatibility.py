"""The patches that let fairseq 0.12.2 run on current Python and torch. They apply to the whole process."""

import argparse
import dataclasses
import multiprocessing
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import NoneType
from typing import Any, get_args
from unittest import mock

from engine.setup.installer import get_install_directory

_original_dataclass = dataclasses.dataclass


def _create_hashable_dataclass(cls: Any = None, /, **options: Any) -> Any:
    """fairseq's settings have instances as defaults, which dataclasses allows only if they are hashable."""
    if cls is None:
        return lambda cls: _create_hashable_dataclass(cls, **options)
    created_class = _original_dataclass(cls, **options)
    if created_class.__hash__ is None and created_class.__module__.startswith(("fairseq", "hydra")):
        created_class.__hash__ = object.__hash__
    return created_class


def _unwrap_optional(field_type: Any) -> Any:
    """Replaces `interpret_dc_type`, which matches the repr that `Optional[int]` had before Python 3.14."""
    if field_type is Any:
        return str
    return get_args(field_type)[0] if NoneType in get_args(field_type) else field_type


def _import_fairseq() -> None:
    """fairseq/__init__.py already calls `interpret_dc_type`, so it runs only after that function is replaced."""
    spec = find_spec("fairseq")
    assert spec and spec.loader
    sys.modules["fairseq"] = package = module_from_spec(spec)
    vars(import_module("fairseq.dataclass.utils"))["interpret_dc_type"] = _unwrap_optional
    spec.loader.exec_module(package)


def import_command(name: str) -> Any:
    """Import the module `fairseq_cli.<name>`, with every patch applied."""
    import torch

    # The hydra and omegaconf that were installed with fairseq take precedence over other versions in the environment.
    sys.path.insert(0, str(get_install_directory("fairseq")))
    # Under forkserver, the default since Python 3.14, DataLoader workers would import fairseq without these patches.
    multiprocessing.set_start_method("fork")
    vars(torch.jit)["script"] = lambda function: function  # removed from torch
    vars(dataclasses)["_MISSING_TYPE"] = type(dataclasses.MISSING)  # removed in Python 3.15
    with mock.patch("dataclasses.dataclass", _create_hashable_dataclass):
        _import_fairseq()
        command = import_module(f"fairseq_cli.{name}")
    # The fast path calls a private torch function that has since changed.
    layer = import_module("fairseq.modules.transformer_layer").TransformerEncoderLayerBase
    layer.can_use_fastpath = property(lambda _: False, lambda *_: None)
    # With this, fairseq's own checkpoints load under torch's safe unpickler.
    torch.serialization.add_safe_globals([argparse.Namespace])
    return command
