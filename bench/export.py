"""Exports a Hugging Face image classifier to one ONNX file: `export.py REPOSITORY OUTPUT`."""

import sys

import torch
from transformers import AutoModelForImageClassification


def export_classifier(repository: str, output: str) -> None:
    model = AutoModelForImageClassification.from_pretrained(repository, return_dict=False).eval()
    # The exporter silently fixes an axis of size 1, so trace with a batch of 2.
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, 224, 224),),
        output,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        dynamo=True,
        opset_version=20,
        external_data=False,
    )


if __name__ == "__main__":
    export_classifier(*sys.argv[1:])
