"""Runs some samples of one operator as one compiled function, and compares all that eager shows."""

import random
import re
import warnings
from dataclasses import dataclass, field, replace
from functools import cache

import torch
from torch.testing._internal import common_methods_invocations as invocations
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

import dlcomp
from dlcomp import DlcompError
from dlcomp.frontend.torch.tensors import as_real, to_tensor
from torch_programs import Function

# Random operators come wrapped in a seeding that cannot be captured.
invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

OPERATORS = {op.full_name: op for op in invocations.op_db if "jiterator" not in op.name}
"""All but those that need CUDA."""
MODES = {"float32": torch.float32, "int64": torch.int64, "backward": torch.float32}
FURTHER_MODES = {x: getattr(torch, x) for x in ("bool", "uint8", "int32", "float16", "float64")}
FURTHER_MODES["complex64"] = torch.complex64
FURTHER_MODES["special"] = torch.float32
"""On request. The last has NaNs, infinities, zeros and ties among the first argument's values."""
FURTHER_MODES["exported"] = torch.float32
_NARROW = torch.float32, torch.float16, torch.complex64
_BEYOND_MODELS = "in place|outside the tensor"
"""What only the storages of PyTorch can do, by the words of a refusal."""
RELATIVE, OF_LARGEST = 1e-4, 1e-5
"""An element may differ by the first share of itself, plus the second of the largest, or of 1."""


@dataclass
class Outcome:
    operator: str
    mode: str
    verdict: str
    """One of "compiled", "drawn", "fallback", "not captured", "wrong" and "failing"."""
    left: list[str] = field(default_factory=list)
    """The ATen operators that stayed in PyTorch."""
    detail: str = ""


def modes_of(name, wanted=tuple(MODES)):
    op = OPERATORS[name]
    modes = [x for x in wanted if op.supports_dtype((MODES | FURTHER_MODES)[x], "cpu")]
    has_gradient = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    has_gradient &= name != "linalg.eig"  # Eager mode refuses a loss that depends on the phases.
    return [mode for mode in modes if mode != "backward" or has_gradient]


def judge(name, mode, count, seed, dynamic=False):
    """`count` samples are drawn by `seed`."""
    torch.manual_seed(seed)
    op = OPERATORS[name]
    with warnings.catch_warnings(action="ignore"):
        dtype = (MODES | FURTHER_MODES)[mode]
        drawn = [*op.sample_inputs("cpu", dtype, requires_grad=mode == "backward")]
        random.Random(f"{name} {mode} {seed}").shuffle(drawn)
        samples = [(x.input, x.args, x.kwargs) for x in drawn[:count]]
        if mode == "special":
            samples = [(tree_map(_with_special_values, x), *rest) for x, *rest in samples]
            samples = [x for x in samples if _is_taken(op.op, x)]
        outcome = _outcome(name, mode, samples, dynamic)
        is_exported = mode == "exported" and outcome.verdict in ("compiled", "fallback")
        is_exported &= all(reason.startswith("_fft") for reason in outcome.left)
        return _exported_outcome(name, samples) if is_exported else outcome


def _with_special_values(x):
    if not (torch.is_tensor(x) and x.is_floating_point() and x.layout == torch.strided):
        return x
    special = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1, 1, -1, 2, 0.5, 1e30])
    special = special[torch.randint(4, ()) :] if x.numel() > 8 else special
    chosen = special[torch.randint(len(special), x.shape)].to(x.dtype)
    return torch.where(torch.rand(x.shape) < 0.3, chosen, x)


def _is_taken(operator, sample):
    """Eager mode may refuse special values."""
    try:
        first, others, named = tree_map(_copied, sample)
        operator(first, *others, **named)
    except (RuntimeError, ValueError):
        return False
    return True


def _outcome(name, mode, samples, dynamic):
    operator = OPERATORS[name].op

    def function(samples):
        return [operator(first, *others, **named) for first, others, named in samples]

    def compiled(fallback, is_whole=True):
        torch.compiler.reset()
        options = {"fallback": fallback}
        run = torch.compile(
            function, backend="dlcomp", fullgraph=is_whole, dynamic=dynamic, options=options
        )
        return _observed(run, samples, mode)

    def is_untraceable():
        """Whether PyTorch's own reference back end fails on the whole graph too."""
        torch.compiler.reset()
        try:
            run = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=dynamic)
            _observed(run, samples, mode)
        except Exception:
            return True
        return False

    @cache
    def in_float64():
        return _observed(function, tree_map(_widened, samples), mode)

    wanted, outcome = _observed(function, samples, mode), Outcome(name, mode, "compiled")
    try:
        try:
            got = compiled(fallback=False)
            outcome.verdict = "drawn" if got["generator"][0].ne(_seeded()).any() else "compiled"
        except Exception as error:
            outcome.left = _refused(error)
            if any("its importer failed" in reason for reason in outcome.left):
                raise
            if not outcome.left and not (_is_about_capture(error) or is_untraceable()):
                raise
            outcome.verdict = "fallback" if outcome.left else "not captured"
            got = compiled(fallback=True, is_whole=bool(outcome.left))
    except Exception as error:
        outcome.verdict = "not captured" if _is_about_capture(error) else "failing"
        outcome.detail = f"{type(error).__name__}: {error}"
        return outcome
    try:
        _compare(got, wanted, in_float64, _is_initialised(name))
    except AssertionError as error:
        outcome.verdict, outcome.detail = "wrong", str(error)
    return outcome


def _exported_outcome(name, samples):
    """What `torch.compile` takes whole, or but for Fourier transforms, has to compile so too."""
    outcome = Outcome(name, "exported", "compiled")
    leaves, structure = tree_flatten(samples)

    def function(tensors):
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(x) else x for x in leaves]
        results = [OPERATORS[name].op(x, *y, **z) for x, y, z in structure.unflatten(filled)]
        return [x for x in tree_leaves(results) if torch.is_tensor(x)]

    tensors = [x.contiguous() for x in leaves if torch.is_tensor(x)]
    try:
        program = torch.export.export(Function(function), (tree_map(_copied, tensors),))
    except Exception as error:
        return replace(outcome, verdict="not captured", detail=str(error))
    try:
        got = dlcomp.compile(program)(*map(as_real, tensors))
    except Exception as error:
        is_refused = isinstance(error, DlcompError) and re.search(_BEYOND_MODELS, error.message)
        return replace(outcome, verdict="fallback" if is_refused else "failing", detail=str(error))
    ours = {"output": [to_tensor(x) for x in tree_leaves(got)]}
    try:
        _compare(
            ours,
            {"output": [*map(as_real, function(tree_map(_copied, tensors)))]},
            lambda: {"output": [*map(as_real, function(tree_map(_widened, tensors)))]},
            _is_initialised(name),
        )
    except AssertionError as error:
        return replace(outcome, verdict="wrong", detail=str(error))
    return outcome


def _is_initialised(name):
    return not re.search("empty|resize", name)


def _refused(error):
    cause = getattr(error, "inner_exception", error)
    if not isinstance(cause, DlcompError) or "cannot be compiled" not in cause.message:
        return []
    return sorted({line.strip().partition(" (File")[0] for line in cause.message.splitlines()[1:]})


def _is_about_capture(error):
    """Whether Dynamo gave up before the back end saw a graph."""
    is_ours = isinstance(error, torch._dynamo.exc.BackendCompilerFailed)
    return isinstance(error, torch._dynamo.exc.TorchDynamoException) and not is_ours


def _copied(x):
    if not torch.is_tensor(x):
        return x
    if x.layout != torch.strided:
        return x.detach().clone().requires_grad_(x.requires_grad)
    copy = x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def _widened(x):
    is_narrow = torch.is_tensor(x) and x.dtype in _NARROW
    return x.to(torch.promote_types(x.dtype, torch.float64)) if is_narrow else x


def _observed(function, samples, mode):
    """The results, the gradients, and the arguments and the random generator afterwards."""
    samples = tree_map(_copied, samples)
    torch.manual_seed(0)
    results = tree_leaves(function(samples))
    arguments = [x for x in tree_leaves(samples) if torch.is_tensor(x)]
    tracked = [x for x in results if torch.is_tensor(x) and x.requires_grad]
    gradients = []
    if mode == "backward" and tracked:
        leaves = [x for x in arguments if x.requires_grad]
        dense = [x.to_dense() for x in tracked]
        weights = [torch.linspace(0.5, 1.5, x.numel()).reshape(x.shape).to(x.dtype) for x in dense]
        found = torch.autograd.grad(dense, leaves, weights, allow_unused=True)
        gradients = [torch.zeros_like(x) if g is None else g for x, g in zip(leaves, found)]
    seen = {"result": results, "argument": arguments, "gradient": gradients}
    return seen | {"generator": [torch.get_rng_state()]}


def _seeded():
    return torch.Generator().manual_seed(0).get_state()


def _compare(got, wanted, in_float64, is_initialised):
    """Where narrow results differ, eager mode may be the one that is off."""
    for kind in wanted:
        assert len(got[kind]) == len(wanted[kind]), f"the numbers of {kind}s differ"
        for number, (ours, theirs) in enumerate(zip(got[kind], wanted[kind])):
            place = f"{kind} {number}"
            if not torch.is_tensor(theirs):
                torch.testing.assert_close(ours, theirs, equal_nan=True, msg=f"{place} differs")
                continue
            if kind == "result":
                assert _form(ours) == _form(theirs), f"{place}: {_form(ours)}, not {_form(theirs)}"
            if is_initialised and (difference := _difference(ours, theirs)):
                is_right = theirs.dtype in _NARROW and not _difference(
                    ours, in_float64()[kind][number].to(theirs.dtype)
                )
                assert is_right, f"{place}: {difference}"


def _form(x):
    is_strided = x.layout == torch.strided and x.numel()
    strides = [step for size, step in zip(x.shape, x.stride()) if size > 1] if is_strided else None
    return x.dtype, tuple(x.shape), strides, x.requires_grad


def _difference(ours, theirs):
    ours, theirs, tolerances = ours.detach().to_dense(), theirs.detach().to_dense(), {}
    if theirs.dtype in (torch.float32, torch.float64, torch.complex64) and theirs.numel():
        largest = theirs.abs().nan_to_num(0, 0, 0).max().item()
        tolerances = {"rtol": RELATIVE, "atol": OF_LARGEST * max(largest, 1)}
    try:
        torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerances)
    except AssertionError as error:
        return str(error)
    return None
