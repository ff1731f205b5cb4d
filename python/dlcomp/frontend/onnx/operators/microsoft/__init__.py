"""The operators of ONNX Runtime's own domain that optimised transformer files carry."""

DOMAIN = "com.microsoft"
