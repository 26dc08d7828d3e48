"""Converts a caller's ids, options and specs to the form that a request needs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from fairhead.common.errors import suggest
from fairhead_client.errors import FairheadError
from fairhead_client.results import Dataset, Resource

SpecOrDataset = Mapping[str, Any] | BaseModel | str | None


class ReadOptions(TypedDict, total=False):
    """The upload options. A list or a mapping may also be given as the text that the API takes."""

    columns: Iterable[str] | None
    header: bool | None
    delimiter: str | None
    encoding: str | None
    decimal: str | None
    types: Mapping[str, str] | str | None
    sheet: str | None
    skip_rows: int | None
    skip_footer: int | None
    missing: Iterable[str | float] | float | None


def id_of(resource: Resource | str) -> str:
    """The id, checked for use in a path. Escaping is not enough, as servers decode `%2F` early."""
    text = resource.id if isinstance(resource, Resource) else resource
    if not isinstance(text, str) or not re.fullmatch(r"[A-Za-z0-9_-]+", text):
        hint = "Ids start with ds_, job_ or mdl_."
        raise FairheadError("invalid_id", f"{text!r} is not an id.", hint=hint)
    return text


def as_query(options: ReadOptions, images: Dataset | str | None) -> dict[str, Any]:
    """The options as query parameters. A list or a mapping becomes one line of CSV."""
    query: dict[str, Any] = {"images": None if images is None else id_of(images)}
    for name, value in options.items():
        if name not in ReadOptions.__annotations__:
            raise TypeError(f"No option {name!r}. {suggest(name, ReadOptions.__annotations__)}")
        if isinstance(value, Mapping):
            value = [f"{column}:{kind}" for column, kind in value.items()]
        if isinstance(value, Iterable) and not isinstance(value, str):
            line = io.StringIO()
            csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="").writerow(value)
            value = line.getvalue() or None
        query[name] = value
    return query


def as_form(fields: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, default=_plain)
        for name, value in fields.items()
        if value is not None
    }


def as_filter(
    name: str | None, metadata: Mapping[str, Any] | None, search: str | None
) -> dict[str, Any]:
    """A list's query parameters. Nested keys are joined by dots."""

    def flat(path: str, value: Any) -> Iterator[tuple[str, str]]:
        if isinstance(value, Mapping):
            for key, inner in value.items():
                yield from flat(f"{path}.{key}", inner)
        else:
            yield path, value if isinstance(value, str) else json.dumps(value, default=_plain)

    return {"name": name, "search": search, **dict(flat("metadata", metadata or {}))}


def spec_json(spec: SpecOrDataset, fields: Mapping[str, Any]) -> bytes:
    if isinstance(spec, Dataset | str):
        spec = {"dataset": spec}
    elif isinstance(spec, BaseModel):
        # Only top-level unset fields are dropped. A method's `name` may be unset, yet needed.
        spec = spec.model_dump(mode="json", include=spec.model_fields_set)
    return json.dumps({**(spec or {}), **fields}, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Resource):
        return value.id
    # NumPy's and pandas' numbers and arrays.
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)
