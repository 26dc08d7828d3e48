"""A job's report, as plain JSON. Loads without torch."""
