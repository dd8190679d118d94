"""Sums over `P = softmax(query · keyᵀ)`, in row blocks, so that `P` is never held whole.

`query_ptr` and `key_ptr` cut both into groups (the graphs of a batch), and a query sees only the
keys of its own group.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

BLOCK_ELEMENTS = {"cpu": 2**20}  # Stays in cache; accelerators want fewer, larger launches.
MIN_BLOCK_ROWS = 64


def _logit_blocks(
    query: Tensor, key: Tensor, query_ptr: Tensor, key_ptr: Tensor
) -> Iterator[tuple[slice, slice, Tensor]]:
    """Rows of `query`, rows of `key` and their logits, in a buffer that the next block reuses."""
    elements = BLOCK_ELEMENTS.get(query.device.type, 2**26)
    groups = zip(pairwise(query_ptr.tolist()), pairwise(key_ptr.tolist()), strict=True)
    for (start, stop), (first_key, end_key) in groups:
        step = max(MIN_BLOCK_ROWS, elements // max(1, end_key - first_key))
        keys = slice(first_key, end_key)
        buffer = query.new_empty(min(step, stop - start), end_key - first_key)
        for row in range(start, stop, step):
            rows = slice(row, min(row + step, stop))
            yield rows, keys, torch.mm(query[rows], key[keys].t(), out=buffer[: rows.stop - row])


@torch.library.custom_op("refactor_kg::softmax_messages", mutates_args=())
def softmax_messages(
    query: Tensor, key: Tensor, count: Tensor, query_ptr: Tensor, key_ptr: Tensor
) -> tuple[Tensor, Tensor]:
    """`P · key` for each query and `Pᵀ · (count ⊙ query)` for each key."""
    to_query, to_key = query.new_empty(query.shape), key.new_zeros(key.shape)
    with torch.autocast(query.device.type, enabled=False):
        for rows, keys, logits in _logit_blocks(query, key, query_ptr, key_ptr):
            p = torch.softmax(logits, 1, out=logits)
            torch.mm(p, key[keys], out=to_query[rows])
            to_key[keys].addmm_(p.t(), query[rows] * count[rows, None])
    return to_query, to_key


@torch.library.custom_op("refactor_kg::softmax_messages_backward", mutates_args=())
def _backward(
    grad_to_query: Tensor,
    grad_to_key: Tensor,
    query: Tensor,
    key: Tensor,
    count: Tensor,
    query_ptr: Tensor,
    key_ptr: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    grad_query, grad_key, grad_count = (t.new_zeros(t.shape) for t in (query, key, count))
    with torch.autocast(query.device.type, enabled=False):
        for rows, keys, logits in _logit_blocks(query, key, query_ptr, key_ptr):
            block, weight = query[rows], count[rows, None]
            p = torch.softmax(logits, 1, out=logits)
            grad_p = (grad_to_query[rows] @ key[keys].t()).addmm_(
                block * weight, grad_to_key[keys].t()
            )
            grad_logits = grad_p.mul_(p)
            grad_logits.addcmul_(p, grad_logits.sum(1, keepdim=True), value=-1)
            pulled = p @ grad_to_key[keys]
            grad_query[rows] = torch.addmm(pulled * weight, grad_logits, key[keys])
            grad_count[rows] = (pulled * block).sum(1)
            grad_key[keys].addmm_(p.t(), grad_to_query[rows]).addmm_(grad_logits.t(), block)
    return grad_query, grad_key, grad_count


@torch.library.custom_op("refactor_kg::log_normaliser", mutates_args=())
def log_normaliser(query: Tensor, key: Tensor, query_ptr: Tensor, key_ptr: Tensor) -> Tensor:
    """`logsumexp(query · keyᵀ)` for each query."""
    out = query.new_empty(len(query))
    for rows, _, logits in _logit_blocks(query, key, query_ptr, key_ptr):
        out[rows] = logits.logsumexp(1)
    return out


@softmax_messages.register_fake
def _message_shapes(query: Tensor, key: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    return query.new_empty(query.shape), key.new_empty(key.shape)


@_backward.register_fake
def _gradient_shapes(_: Tensor, __: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in inputs[:3])


@log_normaliser.register_fake
def _normaliser_shape(query: Tensor, *_: Tensor) -> Tensor:
    return query.new_empty(query.size(0))


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs)


def _message_gradients(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
    return *_backward(*grads, *ctx.saved_tensors), None, None


def _normaliser_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    query, key, query_ptr, key_ptr = ctx.saved_tensors
    to_query, to_key = softmax_messages(query, key, grad, query_ptr, key_ptr)
    return to_query * grad[:, None], to_key, None, None


softmax_messages.register_autograd(_message_gradients, setup_context=_save_inputs)
log_normaliser.register_autograd(_normaliser_gradients, setup_context=_save_inputs)
