"""Finding datasets, jobs and models by their name and metadata.

Each fact that a record can be found by is stored as a term: a hash of the project, the table, the
field and the value. One index then serves every filter in the order of the lists, on both
databases, however long a value is.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Select, Text, cast, delete, exists, insert, or_
from sqlalchemy.orm import QueryableAttribute, Session, aliased

from fairhead_store.database.tables import (
    DatasetRecord,
    JobRecord,
    ModelRecord,
    NamedResource,
    Resource,
    SearchTerm,
)

Filter = tuple[str, str]
"""A field, such as `name` or `metadata.team`, and the text of its value."""

Row = TypeVar("Row")

_TEXTS: dict[type[Resource], list[Any]] = {
    DatasetRecord: [DatasetRecord.name, DatasetRecord.filename],
    JobRecord: [JobRecord.resolved_spec[field].as_string() for field in ("name", "label")],
    ModelRecord: [ModelRecord.name, ModelRecord.summary["label"].as_string()],
}


def add_terms(session: Session, record: NamedResource) -> None:
    facts = set(_facts("metadata", record.user_metadata))
    if record.name is not None:
        facts.add(("name", record.name))
    terms = [_term(record.project, record.noun, fact) for fact in facts]
    if terms:
        session.execute(insert(SearchTerm), [{"term": t, "record_id": record.id} for t in terms])


def remove_terms(session: Session, record: Resource) -> None:
    session.execute(delete(SearchTerm).filter_by(record_id=record.id))


def matching(
    query: Select[Row], table: type[Resource], project: str, filters: Sequence[Filter]
) -> tuple[Select[Row], QueryableAttribute[str]]:
    """The query narrowed to the records that pass every filter, and the id column to page by."""
    if not filters:
        return query, table.id
    first, *others = (_term(project, table.noun, each) for each in filters)
    # The cast makes SQLite start from the term, not from the project. Postgres drops it.
    query = query.join(SearchTerm, table.id == cast(SearchTerm.record_id, Text))
    query = query.where(SearchTerm.term == first)
    for term in others:
        also = aliased(SearchTerm)
        query = query.where(
            exists().where(also.term == term, also.record_id == SearchTerm.record_id)
        )
    return query, SearchTerm.record_id


def containing(table: type[Resource], text: str) -> ColumnElement[bool]:
    """Ignores case. No index serves this, so a list reads records until its page is full."""
    columns = (table.id, *_TEXTS[table])
    if text.isascii():
        return or_(*(each.icontains(text, autoescape=True) for each in columns))
    # SQLite knows the case of ASCII letters only, and Postgres what its locale knows.
    pattern = "".join(map(_in_any_case, text))
    return or_(*(each.regexp_match(pattern) for each in columns))


def _in_any_case(letter: str) -> str:
    cases = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
    return f"[{''.join(re.escape(each) for each in sorted(cases) if len(each) == 1)}]"


def _facts(field: str, value: object) -> Iterator[Filter]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _facts(f"{field}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _facts(field, item)
    elif isinstance(value, float):
        yield from ((field, each) for each in _spellings(value))
    else:
        yield field, value if isinstance(value, str) else json.dumps(value)


def _spellings(number: float) -> set[str]:
    """JSON has several for one number, such as 1e-05, 1e-5 and 0.00001, or 2.0 and 2."""
    short = repr(number)
    in_full, answered = f"{Decimal(short).normalize():f}", to_json(number).decode()
    return {short, short.replace("e-0", "e-"), in_full, answered}


def _term(project: str, noun: str, fact: Filter) -> str:
    return hashlib.sha256(json.dumps([project, noun, *fact]).encode()).hexdigest()[:32]
