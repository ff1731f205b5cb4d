"""Replaces ONNX Runtime in a process that got only its parent's import path."""

import importlib
import sys

import dlcomp

del sys.modules[__name__]
dlcomp.replace_onnxruntime()
importlib.import_module(__name__)
