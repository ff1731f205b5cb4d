"""The operators of ONNX Runtime's own domain that its optimizer and quantizers write."""

DOMAIN = "com.microsoft"
