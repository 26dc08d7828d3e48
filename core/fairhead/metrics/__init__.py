"""Metrics and their intervals, from logits. Needs only NumPy and SciPy."""
