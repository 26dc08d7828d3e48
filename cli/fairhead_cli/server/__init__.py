"""The commands that run a service: `serve`, `api`, `worker`, `migrate` and `keys`."""
