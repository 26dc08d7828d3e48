"""Receiving a dataset or a model file, and the options that come with it."""
