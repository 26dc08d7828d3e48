"""A form whose file goes straight to its place. Starlette's parser would spool it to the system's
temporary folder first, and would take a form that ends early for a whole one."""

from collections.abc import Callable

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fairhead.common.errors import InputError
from fairhead_api.http.problems import BodyTooLargeError
from fairhead_store.errors import RefusalError

FILE = "file"
MAX_FIELD_BYTES = 2**20
"""Of all fields together, apart from the file."""

_MAX_PARTS = 2000


class StreamingForm:
    def __init__(self, content_type: str, write_file: Callable[[bytes], None]) -> None:
        self.filename: str | None = None
        self.has_file = False
        self._write_file = write_file
        self._fields: list[tuple[str, bytearray]] = []
        self._field_bytes = 0
        self._header, self._value, self._disposition = b"", b"", b""
        self._name = ""
        self._is_whole = False
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise _malformed("its Content-Type names no boundary")
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header_name,
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_part,
                    "on_part_data": self._on_data,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise _malformed("its boundary is not valid") from error

    def feed(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise _malformed("it does not follow its boundary") from error

    def finish(self) -> list[tuple[str, bytearray]]:
        """The fields other than the file."""
        if not self._is_whole:
            raise _malformed("it ends before its last boundary")
        return self._fields

    def _on_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _on_part(self) -> None:
        options = parse_options_header(self._disposition)[1]
        self._disposition = b""
        name = self._name = options.get(b"name", b"").decode(errors="replace")
        if not name or len(self._fields) >= _MAX_PARTS:
            raise _malformed(f"it has a part with no name, or more than {_MAX_PARTS} parts")
        if name != FILE:
            self._fields.append((name, bytearray()))
        elif self.has_file:
            detail, hint = "The form has two files.", "Send one at a time."
            raise InputError("invalid_value", detail, field=FILE, hint=hint)
        else:
            self.has_file = True
            self.filename = options.get(b"filename", b"").decode(errors="replace")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == FILE:
            self._write_file(data[start:end])
            return
        self._field_bytes += end - start
        if self._field_bytes > MAX_FIELD_BYTES:
            detail = f"The form's fields are over the limit of {MAX_FIELD_BYTES:,} bytes."
            hint = f"Send the file under the name `{FILE}`, not {self._name!r}."
            raise BodyTooLargeError(detail, hint)
        self._fields[-1][1].extend(data[start:end])

    def _on_end(self) -> None:
        self._is_whole = True


def _malformed(cause: str) -> RefusalError:
    hint = "Let an HTTP library write the form, as `curl -F file=@data.csv` does."
    return RefusalError(400, "malformed_form", f"The form cannot be read: {cause}.", hint=hint)
