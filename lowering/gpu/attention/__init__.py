"""Attention as one launch, which stores no scores."""
