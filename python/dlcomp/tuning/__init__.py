"""The auto-tuner. See docs/tuning.md."""
