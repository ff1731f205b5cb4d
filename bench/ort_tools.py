"""Runs ONNX Runtime's quantizer and optimizer with their options, and checks each file they write.

python bench/ort_tools.py                # exits with 1 if one is refused or differs
python bench/ort_tools.py --only 'gpt2.*float16'
"""

import contextlib
import io
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer as n_bits
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions

import dlcomp
from dlcomp.cli.check.compare import Arrays, largest_errors, run_oracle
from dlcomp.cli.check.rounding import tolerances

HEADS, WIDTH = 4, 64
Tool = Callable[[Path, Path], object]
"""Reads one file and writes another."""


def export(kind: str, path: Path) -> Arrays:
    """With the tracing exporter, whose patterns the optimizer knows."""
    import torch
    import transformers

    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 1}
    sizes |= {"vocab_size": 99, "intermediate_size": 128, "image_size": 32}
    small: dict[str, Any] = {
        "resnet": {"depths": [1], "hidden_sizes": [32]},
        "mobilenet_v2": {"depth_multiplier": 0.1},
    }
    config = transformers.AutoConfig.for_model(kind, **small.get(kind, sizes), use_cache=False)
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").eval()
    for name, x in model.named_parameters():
        x.data.normal_(
            float(x.ndim == 1 and "weight" in name), x[0].numel() ** -0.5 / (1 + 4 * (x.ndim == 1))
        )
    inputs = {"input_ids": torch.randint(99, (2, 12)), "attention_mask": torch.ones(2, 12).long()}
    inputs["attention_mask"][1, 9:] = 0
    inputs = (
        {"pixel_values": torch.randn(2, 3, 32, 32)} if "pixel" in model.main_input_name else inputs
    )

    class First(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *given: Any) -> Any:
            return self.model(**dict(zip(inputs, given)))[0]

    axes = {x: {0: "batch"} | ({1: "tokens"} if y.ndim == 2 else {}) for x, y in inputs.items()}
    options: dict[str, Any] = {"input_names": [*inputs], "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(First().eval(), (*inputs.values(),), path, dynamo=False, **options)
    return {name: x.numpy() for name, x in inputs.items()}


def quantizers(inputs: Arrays) -> Iterator[tuple[str, Tool]]:
    types, formats = quantization.QuantType, quantization.QuantFormat

    def static(source: Path, to: Path, **options: Any) -> None:
        reader = SimpleNamespace(get_next=partial(next, iter([inputs]), None))
        quantization.quantize_static(source, to, reader, **options)

    def in_bits(source: Path, to: Path, **options: Any) -> None:
        (quantizer := n_bits.MatMulNBitsQuantizer(str(source), **options)).process()
        onnx.save(quantizer.model.model, to)

    dynamic = [{"weight_type": types.QUInt8}, {"per_channel": True, "reduce_range": True}]
    dynamic += [{"extra_options": {"MatMulConstBOnly": False, "WeightSymmetric": False}}]
    fixed = [
        {"quant_format": formats.QOperator, "activation_type": types.QUInt8, "per_channel": True},
        {"quant_format": formats.QOperator},
        {"activation_type": types.QUInt16, "weight_type": types.QInt16},
        {"weight_type": types.QInt4, "extra_options": {"UseQDQContribOps": True}},
        {"activation_type": types.QUInt8, "per_channel": True},
        {"extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}},
    ]
    blocks = [
        {"block_size": 16, "accuracy_level": 4, "op_types_to_quantize": ("MatMul", "Gather")},
        {"block_size": 32, "bits": 8, "is_symmetric": True},
        {"block_size": 32, "quant_format": formats.QDQ},
        {"algo_config": n_bits.HQQWeightOnlyQuantConfig(block_size=32)},
        {"algo_config": n_bits.RTNWeightOnlyQuantConfig()},
    ]
    tools: list[Any] = [
        (quantization.quantize_dynamic, dynamic),
        (static, fixed),
        (in_bits, blocks),
    ]
    for tool, choices in tools:
        for number, options in enumerate(choices):
            yield f"{tool.__name__} {number}", partial(tool, **options)


def optimizers(kind: str) -> Iterator[tuple[str, Tool]]:
    def optimize(
        source: Path, to: Path, *, level: int = 0, half: bool = False, **flags: Any
    ) -> None:
        vars(options := FusionOptions(kind)).update(flags)
        model = optimizer.optimize_model(str(source), kind, HEADS, WIDTH, options, level)
        if half:
            model.convert_float_to_float16(keep_io_types=True)
        model.save_model_to_file(str(to))

    def and_quantize(source: Path, to: Path) -> None:
        optimize(source, to, level=2)
        quantization.quantize_dynamic(to, to, extra_options={"DefaultTensorType": 1})

    choices: list[dict[str, Any]] = [{"level": 1}, {"level": 2}, {"half": True}]
    choices += [{"level": 99}] * (kind != "vit")  # Its convolutions would be for this CPU alone.
    choices += [{"use_multi_head_attention": True}, {"enable_gelu_approximation": True}]
    choices += [{"enable_gemm_fast_gelu": True, "attention_mask_format": 0}]
    yield from ((f"optimize {x}", partial(optimize, **x)) for x in choices)
    yield "optimize and quantize", and_quantize


def outcome(tool: Tool, source: Path, inputs: Arrays) -> str:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            tool(source, path := source.with_name("written.onnx"))
        ports = onnxruntime.InferenceSession(path).get_inputs()
        given = {x.name: inputs[x.name].astype(x.type[7:-1].replace("float", "f")) for x in ports}
    except Exception as error:
        return f"left out, since ONNX Runtime fails: {str(error)[:60]!r}"
    return judge(path, lambda run: [(given, run(given))])


def judge(path: Path, make_cases: Callable[..., Any]) -> str:
    """It begins with a capital if dlcomp is at fault."""
    try:
        _, cases = run_oracle(path, make_cases)
    except dlcomp.DlcompError:
        return "left out, since ONNX Runtime fails"
    try:
        allowed = tolerances(path, cases)
        errors = largest_errors(path, dlcomp.compile(path).run, cases, allowed)
    except dlcomp.DlcompError as error:
        return f"REFUSED: {error.message}"
    is_right = all(error <= allowed.of(name) for name, error in errors.items())
    verdict = "agrees" if is_right else "DIFFERS"
    return f"{verdict}: {max(errors.values()):.0e} of {allowed.largest:.0e}"


def own_models(folder: Path) -> Iterator[tuple[str, Path, Arrays, list[tuple[str, Tool]]]]:
    for kind in ("bert", "gpt2", "vit", "resnet", "mobilenet_v2"):
        inputs = export(kind, source := folder / f"{kind}.onnx")
        is_transformer = kind in ("bert", "gpt2", "vit")
        tools = [*quantizers(inputs), *(optimizers(kind) if is_transformer else ())]
        yield kind, source, inputs, tools


def exported_models(folder: Path) -> Iterator[tuple[str, Path, Arrays, list[tuple[str, Tool]]]]:
    def to_float16(source: Path, to: Path) -> None:
        model = optimizer.OnnxModel(onnx.load(source))
        model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
        model.save_model_to_file(str(to))

    for source in sorted(folder.glob("*/model.onnx")):
        inputs = dict(np.load(source.with_name("inputs-0.npz")))
        yield (
            source.parent.name,
            source,
            inputs,
            [*quantizers(inputs), ("float16", to_float16)],
        )


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="The lines that have this.")
@click.option("--exported", type=click.Path(exists=True, path_type=Path), help="Of bench/zoo.")
def main(only: str, exported: Path | None) -> None:
    logging.disable()
    onnxruntime.set_default_logger_severity(4)
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        models = exported_models(exported) if exported else own_models(Path(folder))
        for kind, source, inputs, tools in models:
            for name, tool in (x for x in tools if re.search(only, f"{kind}, {x[0]}")):
                print(f"{kind}, {name}: {(found := outcome(tool, source, inputs))}", flush=True)
                failed |= found[0].isupper()
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
