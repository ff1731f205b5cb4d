"""Drives a compile from a source to a program."""
