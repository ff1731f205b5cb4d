"""The auto-tuner. See docs/guides/tuning.md."""
