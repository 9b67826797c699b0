"""Loading a fairseq checkpoint that was saved under another precision.

With --fp16, fairseq wraps its optimizer in another class and gives it all parameters as one flat tensor.
It refuses a checkpoint of the other layout, although the values are the same.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

ParameterState = dict[str, Any]
"""The optimizer's state for one tensor: scalars such as `step`, and tensors of the parameter's shape."""


def _is_elementwise(value: object) -> bool:
    return isinstance(value, Tensor) and value.dim() > 0


def _flatten_states(states: dict[int, ParameterState], parameters: Sequence[Tensor]) -> dict[int, ParameterState]:
    def concatenate_states(name: str) -> Tensor:
        # A parameter that never had a gradient has no state.
        tensors = [
            states[index][name] if index in states else torch.zeros(parameter.shape)
            for index, parameter in enumerate(parameters)
        ]
        return torch.cat([tensor.flatten() for tensor in tensors])

    first_state = next(iter(states.values()))
    return {
        0: {name: concatenate_states(name) if _is_elementwise(value) else value for name, value in first_state.items()}
    }


def _split_state(flat_state: ParameterState, parameters: Sequence[Tensor]) -> dict[int, ParameterState]:
    states = {index: dict(flat_state) for index in range(len(parameters))}
    for name, value in flat_state.items():
        if _is_elementwise(value):
            for index, chunk in enumerate(value.split([parameter.numel() for parameter in parameters])):
                states[index][name] = chunk.view(parameters[index].shape)
    return states


def convert_optimizer_state(checkpoint: dict[str, Any], trainer: Any) -> None:
    """Change `checkpoint` in place to the optimizer class and the tensor layout of fairseq's `trainer`."""
    checkpoint["optimizer_history"][-1]["optimizer_name"] = type(trainer.optimizer).__name__
    optimizer_state = checkpoint["last_optimizer_state"]
    (stored_group,) = optimizer_state["param_groups"]
    tensor_count = len(list(trainer.optimizer.params))
    if tensor_count == len(stored_group["params"]):
        return
    all_parameters = chain(trainer.model.parameters(), trainer.criterion.parameters())
    parameters = [parameter for parameter in all_parameters if parameter.requires_grad]
    states = optimizer_state["state"]
    optimizer_state["state"] = (
        _flatten_states(states, parameters) if tensor_count == 1 else _split_state(states[0], parameters)
    )
    stored_group["params"] = list(range(tensor_count))
