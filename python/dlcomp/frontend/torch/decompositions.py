"""Which operators PyTorch spells out in others before they are imported, and how."""

import functools
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, sym_int, sym_max
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._prims_common import is_integer_dtype, suggest_memory_format
from torch.utils._pytree import tree_any

from dlcomp.frontend.torch import fused
from dlcomp.frontend.torch.aten import IMPORTERS, name_of
from dlcomp.frontend.torch.dropout import mask_like

aten = torch.ops.aten
Table = dict[Any, Callable[..., Any]]

_BEYOND_CORE = [
    "_addmm_activation",
    "_batch_norm_no_update",
    "_batch_norm_with_update_functional",
    "as_strided_copy",
    "batch_norm_backward",
    "dist",
    "narrow_copy",
    "new_empty_strided",
    "permute_copy",
    "rrelu_with_noise_backward",
    "tril_indices",
    "triu_indices",
    "unbind_copy",
    "upsample_bicubic2d",
    "upsample_bilinear2d",
    "upsample_nearest2d",
    "upsample_trilinear3d",
    "view_copy",
]
_FOR_EACH = "abs add clamp_max clamp_min div exp lerp mul neg pow reciprocal rsqrt sign sqrt sub"
_ALSO_FOR_COMPLEX = """_unsafe_view stack roll rsub masked_fill zero zeros_like ones_like new_zeros
    new_ones new_full new_empty select_backward slice_backward unfold_backward"""
_KEPT = ["view_as_complex", "_test_parallel_materialize"]


def _dropout(x: Tensor, rate: float, is_training: bool | None) -> Any:
    """The mask comes from the draw that PyTorch's own kernel makes."""
    if is_training is False or rate == 1:
        kept = torch.full_like(x, is_training is False, dtype=torch.bool)
        return x * kept, kept
    kept = mask_like(x, 1 - rate)
    return x * kept * (1 / (1 - rate)), kept


def _weight_norm_backward(g: Tensor, v: Tensor, length: Tensor, norm: Tensor, axis: int) -> Any:
    wide_g, wide_v, wide_length = (x.to(norm.dtype) for x in (g, v, length))
    along = (wide_g * wide_v).sum_to_size(norm.shape) / norm
    of_v = wide_length / norm * (wide_g - wide_v * (along / norm))
    return of_v.to(v.dtype), along.to(length.dtype)


def _take(x: Tensor, index: Tensor) -> Tensor:
    return aten.index.Tensor(x.reshape(-1), [index])


def _inverse(x: Any) -> Any:
    """PyTorch's own checks the result in a step that takes a token of effects."""
    return torch.linalg.inv_ex(x, check_errors=True).inverse


def _with_whole_ends(linspace: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For integers, the kernel truncates both ends first, and then computes in float64."""

    def spaced(start: Any, end: Any, steps: int, *, dtype: Any = None, **named: Any) -> Tensor:
        if dtype is None or not is_integer_dtype(dtype):
            return linspace(start, end, steps, dtype=dtype, **named)
        first, last = (
            (x if torch.is_tensor(x) else torch.scalar_tensor(sym_int(x), dtype=dtype))
            .to(named.get("device"), dtype)
            .double()
            for x in (start, end)
        )
        place = torch.arange(steps, device=first.device)
        is_early = place < sym_max(steps // 2, 1)
        step = (last - first) / sym_max(steps - 1, 1)
        count, origin = place.where(is_early, place - (steps - 1)), first.where(is_early, last)
        return _multiply_add(step, count, origin).to(dtype)

    return spaced


def _multiply_add(step: Tensor, count: Tensor, origin: Tensor) -> Tensor:
    """Rounded once where PyTorch's kernels fuse the two: each part's product is exact."""
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT" and platform.machine() == "x86_64":
        return origin + step * count
    high = step.float().double()
    return origin + high * count + (step - high) * count


def _for_each(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """An optimizer's operator on lists of tensors, as one call for each."""

    def on_lists(*arguments: Any, **named: Any) -> list[Tensor]:
        count = next(len(x) for x in arguments if isinstance(x, list | tuple))
        lists = (x if isinstance(x, list | tuple) else [x] * count for x in arguments)
        return [function(*each, **named) for each in zip(*lists)]

    return on_lists


def _on_lists() -> Table:
    functions: dict[str, Any] = {name: getattr(torch, name) for name in _FOR_EACH.split()}
    functions |= {
        "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
        "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
        "maximum": torch.clamp_min,
        "minimum": torch.clamp_max,
        "copy": aten.copy.default,
        "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    }
    packets = {name: getattr(aten, f"_foreach_{name}") for name in functions}
    return {
        getattr(packet, overload): _for_each(functions[name])
        for name, packet in packets.items()
        for overload in packet.overloads()
        # There, one tensor holds a number for each.
        if not overload.endswith("out") and (name[:4], overload) != ("addc", "Tensor")
    }


def _in_format_of_input(decomposition: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For one that forgets that the kernel keeps channels last."""
    return lambda x, *rest: decomposition(x, *rest).contiguous(
        memory_format=suggest_memory_format(x)
    )


def _group_norm(x: Tensor, *rest: Any) -> Any:
    """The kernel keeps channels last, but the rule that traces it does not."""
    if (form := suggest_memory_format(x)) == torch.contiguous_format:
        return NotImplemented
    result, *statistics = aten.native_group_norm.default(x.contiguous(), *rest)
    return result.contiguous(memory_format=form), *statistics


def _unique_along(x: Tensor, axis: int, *how: bool, **named: bool) -> Any:
    """The kernel leaves that axis outermost in memory, but the rule that traces it does not."""
    if x.ndim == 0 or axis % x.ndim == 0:
        return NotImplemented
    values, *others = aten.unique_dim.default(x.movedim(axis, 0), 0, *how, **named)
    return values.movedim(0, axis), *others


def _if_compiled(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """What cannot be compiled anyway is better left whole."""
    is_listed = name_of(op).partition(".")[0] in _ALSO_FOR_COMPLEX.split()
    takes_complex = is_listed or op.is_view or op._can_decompose()

    def is_foreign(x: Any) -> bool:
        if not torch.is_tensor(x):
            return False
        return (x.is_complex() and not takes_complex) or not x.is_cpu or x.layout != torch.strided

    @functools.wraps(decomposition)
    def guarded(*positional: Any, **named: Any) -> Any:
        if tree_any(is_foreign, (positional, named)):
            return NotImplemented
        return decomposition(*positional, **named)

    return guarded


@functools.cache
def decompositions() -> Table:
    """PyTorch's own, but for the operators that have an importer."""
    more = [getattr(aten, name) for name in _BEYOND_CORE]
    table: Table = {**core_aten_decompositions(), **get_decompositions(more)}
    table = {op: f for op, f in table.items() if name_of(op) not in (*IMPORTERS, *_KEPT)}
    table |= fused.DECOMPOSITIONS | _on_lists()
    table |= {aten.native_dropout.default: _dropout, aten.take.default: _take}
    table |= dict.fromkeys([aten.inverse.default, aten.linalg_inv.default], _inverse)
    table[aten.native_group_norm.default] = _group_norm
    table[aten.unique_dim.default] = _unique_along
    table[aten._weight_norm_interface_backward.default] = _weight_norm_backward
    table[aten.max_unpool2d.default] = _in_format_of_input(table[aten.max_unpool2d.default])
    table |= {
        op: _with_whole_ends(f) for op, f in table.items() if op in aten.linspace.op_overloads()
    }
    return {op: _if_compiled(op, f) for op, f in table.items()}
