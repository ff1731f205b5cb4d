"""The auto-scheduler of scripts."""
