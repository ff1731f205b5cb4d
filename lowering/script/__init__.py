"""Lowers kernel scripts: their calls, variables and buffers, and their polyhedral schedules."""
