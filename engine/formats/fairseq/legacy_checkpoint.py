"""Reading the file format of torch before 1.6, which `torch.load` now opens only by running its pickled code."""

import os
import pickle
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_HEADER_PICKLE_COUNT = 3
"""A magic number, the format's version and the writer's byte sizes."""
_ELEMENT_COUNT_BYTES = 8
_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, get_substitute: Callable[[str], Any]) -> None:
        super().__init__(file)
        self._get_substitute = get_substitute
        self.storages: dict[str, Tensor] = {}
        """Allocated but uninitialized, since their bytes follow the pickles in the file."""

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: Tensor.as_strided(storage, size, stride, offset)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _DTYPES:
                return _DTYPES[name]
        return self._get_substitute(f"{module}.{name}")

    def persistent_load(self, identifier: Any) -> Tensor:
        _, dtype, key, _, element_count, _ = identifier
        if key not in self.storages:
            self.storages[key] = torch.empty(element_count, dtype=dtype)
        return self.storages[key]


def load_legacy_file(path: Path, get_substitute: Callable[[str], Any]) -> Any:
    """Load `path`, rebuilding tensors and replacing any other global by `get_substitute(qualified_name)`."""
    with path.open("rb") as file:
        unpicklers = [_RestrictedUnpickler(file, get_substitute) for _ in range(_HEADER_PICKLE_COUNT + 2)]
        *_, content, storage_keys = (unpickler.load() for unpickler in unpicklers)
        pending_storages = unpicklers[_HEADER_PICKLE_COUNT].storages
        for key in storage_keys:
            buffer = pending_storages.pop(key).view(torch.uint8).numpy()
            file.seek(_ELEMENT_COUNT_BYTES, os.SEEK_CUR)
            if file.readinto(buffer.data) != len(buffer):
                raise EOFError(f"storage {key} is truncated")
    if pending_storages:
        raise pickle.UnpicklingError(f"{len(pending_storages)} storages have no data")
    return content
