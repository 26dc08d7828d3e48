"""What a user may say about a file, where the file cannot say it itself."""

import io
import string
from collections.abc import Collection
from typing import Literal

from pydantic import Field, field_validator

from fairhead.common.errors import InputError, suggest
from fairhead.common.schema import Schema

DecimalMark = Literal[".", ","]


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
    decimal: DecimalMark | None = None
    types: dict[str, Literal["text", "number"]] = Field(default_factory=dict)
    """By column: `text` keeps `1.10` as written, and `number` reads `007` as 7."""
    sheet: str | None = Field(None, max_length=255)
    """The name of the sheet to read, in a workbook that has several."""
    skip_rows: int | None = Field(None, ge=0, le=1_000_000)
    """How many leading rows to leave out: in a text file, the lines above the header."""
    skip_footer: int | None = Field(None, ge=0, le=1_000_000)
    """How many trailing rows to leave out, such as totals. 0 says that the last row is data."""
    missing: list[str] = Field(default_factory=list, max_length=100)
    """Further values that mean missing in every column, such as `Exempt` or `-999`."""

    @field_validator("missing", mode="before")
    @classmethod
    def _spell_markers(cls, markers: object) -> object:
        listed = [markers] if isinstance(markers, str | int | float) else markers
        if not isinstance(listed, list | tuple | set):
            return markers
        return [str(m).strip() if isinstance(m, str | int | float) else m for m in listed]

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

    def check_types(self, names: Collection[str]) -> None:
        for name in self.types:
            if name not in names:
                message, hint = f"The file has no column {name!r}.", suggest(name, names)
                raise InputError("unknown_column", message, field="types", hint=hint)

    def refuse_for(self, what: str, *used: str) -> None:
        """Refuses the options that only some formats have, but for those in `used`."""
        particular = {"columns", "header", "delimiter", "encoding", "sheet"} - set(used)
        for name in self.model_dump(exclude_defaults=True, include=particular):
            raise InputError(
                "unused_option",
                f"The option {name} does not apply to {what}.",
                field=name,
                hint="Leave it out.",
            )


class CellFormat(Schema):
    """How a column's cells were read. A model keeps this to read later files the same way."""

    decimal: DecimalMark | None = None
    """The decimal mark, for numbers that were written with a point or a comma."""
    basis: Literal["given", "proven", "assumed"] | None = None
    """Whether the mark came from the option `decimal`, from the cells, or from convention."""
    marks: str = ""
    """Which of the point and the comma occur in the cells."""
    number: bool = False
    """Whether the cells became numbers."""
    text: bool = False
    """Whether the option `types` kept the cells as text."""
    missing: list[str] = Field(default_factory=list)
    """The values of the option `missing`."""

    @property
    def is_assumed(self) -> bool:
        return self.basis == "assumed"


AUTOMATIC = ReadOptions()
TYPED_FRACTIONS = CellFormat(decimal=".", basis="proven", marks=".")
"""For a column with fractions that the format holds as numbers, not text. Its 1.234 is never 1234,
whatever other cells or an earlier file suggest."""
