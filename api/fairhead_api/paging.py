"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Self, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel
from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import QueryableAttribute

from fairhead.common.errors import InputError
from fairhead_api.dependencies import DatabaseDep, ProjectDep
from fairhead_api.http.bodies import check_text
from fairhead_store.database.records import ID_PATTERN, R
from fairhead_store.database.search import Filter, containing, matching

View = TypeVar("View")
Row = TypeVar("Row")

Limit = Annotated[int, Query(ge=1, le=1000)]

_MAX_FILTERS = 16


class Page(BaseModel, Generic[View]):
    data: list[View]
    has_more: bool

    @classmethod
    def of(cls, items: Sequence[View], limit: int) -> Self:
        """`items` were fetched with a limit of one more, to see whether more follow."""
        return cls(data=list(items[:limit]), has_more=len(items) > limit)


@dataclass(frozen=True)
class _Paging:
    database: DatabaseDep
    after: Annotated[
        str | None, Query(pattern=ID_PATTERN, description="The last `id` of the page before.")
    ] = None
    limit: Limit = 100

    def fetch(self, query: Select[Row], id_column: QueryableAttribute[str]) -> Sequence[Row]:
        """The rows for `Page.of`, newest first."""
        if self.after:
            query = query.where(id_column < self.after)
        with self.database.read() as session:
            return session.scalars(query.order_by(id_column.desc()).limit(self.limit + 1)).all()


Paging = Annotated[_Paging, Depends()]


@dataclass(frozen=True)
class _Listing:
    request: Request
    project: ProjectDep
    paging: Paging
    name: Annotated[str | None, Query(description="Only those with exactly this name.")] = None
    search: Annotated[
        str | None,
        Query(
            max_length=200,
            description="Only those with this text in their id, name, file name or label.",
        ),
    ] = None

    def page(
        self, table: type[R], view: Callable[[R], View], *conditions: ColumnElement[bool]
    ) -> Page[View]:
        """A page of the caller's datasets, jobs or models that pass the query's filters."""
        own = select(table).where(table.project == self.project, *conditions)
        if self.search:
            check_text(self.search, "search")
            own = own.where(containing(table, self.search))
        records = self.paging.fetch(*matching(own, table, self.project, self._filters()))
        return Page.of([view(record) for record in records], self.paging.limit)

    def _filters(self) -> list[Filter]:
        query = self.request.query_params
        # Passed over, such a filter would seem to match every record.
        if any(key.partition("[")[0] == "metadata" for key in query):
            hint = "Write it as ?metadata.KEY=VALUE."
            detail = "The filter's key must follow a dot."
            raise InputError("invalid_value", detail, field="metadata", hint=hint)
        filters = [each for each in query.multi_items() if each[0].startswith("metadata.")]
        if len(filters) > _MAX_FILTERS:
            detail, hint = "The query has too many filters.", f"Give at most {_MAX_FILTERS}."
            raise InputError("invalid_value", detail, field="metadata", hint=hint)
        return filters if self.name is None else [("name", self.name), *filters]


Listing = Annotated[_Listing, Depends()]
