"""The refusals that every format shares."""

from fairhead.common.errors import InputError


def unsupported(what: str) -> InputError:
    return InputError(
        "unsupported_format",
        f"The file is {what}, which cannot be read here.",
        hint="Use CSV, TSV, JSON Lines, Parquet, xlsx or npz, or a zip or tar of images with a "
        "metadata.csv.",
    )


def corrupt(kind: str) -> InputError:
    return InputError(
        "corrupt_file", f"The {kind} file is damaged or cut short.", hint="Write or send it again."
    )


def no_rows() -> InputError:
    return InputError("empty_dataset", "The table has no rows.", hint="Send a header and rows.")


def check_unpacked(size: int, most: int) -> None:
    if size > most:
        message = f"The file unpacks to more than {most:,} bytes."
        raise past_limit("too_large_unpacked", message, "max_unpacked_bytes")


def check_files(count: int, most: int) -> None:
    if count > most:
        message = f"The archive has more than {most:,} files and folders."
        raise past_limit("too_many_files", message, "max_archive_files")


def check_columns(count: int, most: int) -> None:
    if count > most:
        message = f"The table has more than {most:,} columns, counting each number of an embedding."
        raise past_limit("too_many_columns", message, "max_columns")


def past_limit(code: str, message: str, limit: str) -> InputError:
    return InputError(code, message, hint=f"Send less, or raise FAIRHEAD_{limit.upper()}.")
