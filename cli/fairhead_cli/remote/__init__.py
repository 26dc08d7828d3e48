"""The commands that talk to a service over HTTP: `run`, `datasets`, `jobs` and `models`."""
