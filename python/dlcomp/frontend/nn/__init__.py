"""Layers and array functions on `dlgraph`, which every frontend builds with.

They know nothing of any model format. Images are [batch, channels, ...].
"""
