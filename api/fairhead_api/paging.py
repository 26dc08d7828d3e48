"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Self, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel
from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import QueryableAttribute

from fairhead_api.dependencies import DatabaseDep, ProjectDep
from fairhead_store.database.records import ID_PATTERN, R

View = TypeVar("View")
Row = TypeVar("Row")

Limit = Annotated[int, Query(ge=1, le=1000)]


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
    project: ProjectDep
    after: Annotated[
        str | None, Query(pattern=ID_PATTERN, description="The last `id` of the page before.")
    ] = None
    limit: Limit = 100

    def own_records(
        self, table: type[R], view: Callable[[R], View], *conditions: ColumnElement[bool]
    ) -> Page[View]:
        """A page of the caller's datasets, jobs or models."""
        query = select(table).where(table.project == self.project, *conditions)
        return Page.of([view(record) for record in self.fetch(query, table.id)], self.limit)

    def fetch(self, query: Select[Row], id_column: QueryableAttribute[str]) -> Sequence[Row]:
        """The rows for `Page.of`, newest first."""
        if self.after:
            query = query.where(id_column < self.after)
        with self.database.read() as session:
            return session.scalars(query.order_by(id_column.desc()).limit(self.limit + 1)).all()


Paging = Annotated[_Paging, Depends()]
