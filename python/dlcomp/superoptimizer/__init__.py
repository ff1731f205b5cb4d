"""The stochastic superoptimizer. See docs/guides/superopt.md."""
