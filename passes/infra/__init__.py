"""The rewrite driver, the pass registry, pipelines, and what patterns share."""
