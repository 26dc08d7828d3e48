"""What a user may say about a file, where the file cannot say it itself."""

import io
import string
from typing import Literal

from pydantic import Field, field_validator

from fairhead.errors import InputError
from fairhead.schema import Schema


class ReadOptions(Schema):
    columns: list[str] | None = Field(None, min_length=1)
    """The columns' names, for a file without a header."""
    header: bool | None = None
    """Whether the file has one: by default yes, unless `columns` is given. With neither, the
    columns are `column_0`, `column_1` and so on."""
    delimiter: str | None = None
    """One ASCII punctuation mark, a space, or `tab`."""
    encoding: str = "utf-8"
    """Such as `cp1252`, `latin-1` or `utf-16`."""
    decimal: Literal[".", ","] | None = None
    types: dict[str, Literal["text", "number"]] = Field(default_factory=dict)
    """By column: `text` keeps `1.10` as written, and `number` reads `007` as 7."""
    sheet: str | None = Field(None, max_length=255)
    """The name of the sheet to read, in a workbook that has several."""

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, mark: str | None) -> str | None:
        if mark == '"' or mark not in (None, "tab", "\t", " ", *string.punctuation):
            raise ValueError("give one punctuation mark other than a quote, a space, or tab")
        return mark

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=name)
        except LookupError:
            raise ValueError("unknown encoding; try utf-8, cp1252, latin-1 or utf-16") from None
        return name

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter == "tab" else self.delimiter

    def refuse_for(self, what: str, *used: str) -> None:
        """Refuses every option that is set, but for those in `used`."""
        for name in self.model_dump(exclude_defaults=True, exclude=set(used)):
            raise InputError(
                "unused_option",
                f"The option {name} does not apply to {what}.",
                field=name,
                hint="Leave it out.",
            )


AUTOMATIC = ReadOptions()
