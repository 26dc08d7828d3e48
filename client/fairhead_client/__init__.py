"""A typed client for a Fairhead service."""
