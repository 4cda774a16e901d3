"""Rewrites a model. `pipeline` has the passes in their order."""
