"""Deleting data, and the background tasks that keep the database and the storage tidy."""
