"""The `fairhead` command."""
