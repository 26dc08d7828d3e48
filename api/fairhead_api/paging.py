"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, Self, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from fairhead_api.dependencies import ProjectDep
from fairhead_store.database.records import ID_PATTERN, R

View = TypeVar("View")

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
    project: ProjectDep
    after: Annotated[
        str | None, Query(pattern=ID_PATTERN, description="The last `id` of the page before.")
    ] = None
    limit: Limit = 100

    def newest_first(
        self,
        session: Session,
        table: type[R],
        view: Callable[[R], View],
        *conditions: ColumnElement[bool],
    ) -> Page[View]:
        query = select(table).where(table.project == self.project, *conditions)
        query = query.order_by(table.id.desc()).limit(self.limit + 1)
        if self.after:
            query = query.where(table.id < self.after)
        return Page.of([view(record) for record in session.scalars(query).all()], self.limit)


Paging = Annotated[_Paging, Depends()]
