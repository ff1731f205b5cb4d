"""Schedules: lists of steps over a kernel's nest of named loops."""
