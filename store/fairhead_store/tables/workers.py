"""The workers that have announced themselves."""
