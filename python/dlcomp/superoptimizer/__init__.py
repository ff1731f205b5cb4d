"""The stochastic superoptimizer. See docs/superopt.md."""
