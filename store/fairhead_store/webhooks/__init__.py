"""Telling a URL that a job has ended."""
