"""The CPU back end: chooses schedules, and generates their loops."""
