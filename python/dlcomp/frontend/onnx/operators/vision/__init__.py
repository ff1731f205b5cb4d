"""Resampling of images, and the operators of object detection."""
