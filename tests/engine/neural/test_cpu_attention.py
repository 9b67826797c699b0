import pytest
import torch
from torch.nn import functional

from engine.neural.cpu.attention import compute_cpu_attention
from engine.neural.model.layers import split_heads


@pytest.mark.parametrize("mask_type", ["padding", "causal", "none"])
@pytest.mark.parametrize(
    ("query_count", "key_count", "num_heads", "head_size"), [(1, 1, 1, 16), (7, 16, 4, 32), (18, 37, 2, 48)]
)
def test_output_and_gradients_match_torch(mask_type, query_count, key_count, num_heads, head_size):
    torch.manual_seed(0)
    is_causal = mask_type == "causal"
    queries = torch.randn(3, key_count if is_causal else query_count, num_heads * head_size, requires_grad=True)
    keys_values = (3 * torch.randn(3, key_count, 2 * num_heads * head_size)).requires_grad_()
    mask = None
    if mask_type == "padding":
        key_lengths = torch.tensor([[1], [key_count], [key_count // 2 + 1]])
        mask = (torch.arange(key_count) < key_lengths)[:, None, None]
    inputs = (*split_heads(queries, 1, num_heads), *split_heads(keys_values, 2, num_heads), mask)

    expected = functional.scaled_dot_product_attention(*inputs, is_causal=is_causal)
    actual = compute_cpu_attention(*inputs, is_causal)
    torch.testing.assert_close(actual, expected, atol=5e-4, rtol=1e-3)

    output_gradient = torch.randn_like(expected)
    actual_gradients = torch.autograd.grad(actual, (queries, keys_values), output_gradient, retain_graph=True)
    expected_gradients = torch.autograd.grad(expected, (queries, keys_values), output_gradient)
    torch.testing.assert_close(actual_gradients, expected_gradients, atol=5e-4, rtol=1e-3)
