"""DuckDB as the readers use it."""

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    """On one thread, which keeps the rows in order and the memory small."""
    return duckdb.connect(
        config={"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False}
    )
