"""The application: its routes, and what lives as long as it does."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from starlette.types import ASGIApp

from fairhead_api.auth.authenticator import Authenticator
from fairhead_api.auth.middleware import AuthMiddleware, describe_security
from fairhead_api.concurrency import ReadDeadline, TaskLimits
from fairhead_api.dependencies import check_path_ids
from fairhead_api.http.bodies import BodyLimit
from fairhead_api.http.problems import PROBLEM_RESPONSES, answer_errors_as_problems, problem_schemas
from fairhead_api.http.request_log import RequestLog
from fairhead_api.prediction.model_cache import ModelCache
from fairhead_api.routes import (
    contents,
    datasets,
    events,
    jobs,
    models,
    operations,
    predictions,
    project,
    results,
    webhooks,
)
from fairhead_api.routes.pages import add_pages
from fairhead_store.blobs import open_blobs
from fairhead_store.database import Database
from fairhead_store.jobs.broker import Publisher
from fairhead_store.maintenance.sweeper import housekeeping
from fairhead_store.settings import Settings

_DESCRIPTION = """
Upload a dataset, post a job that names it, then fetch the report and the model.
The examples use `examples/adult.csv.gz`: upload it, and put its `id` in place of `ds_...`.
A job's `model` goes in place of `mdl_...`.
"""

_SWITCH_SECONDS = 0.001
"""How long a thread that computes may keep others waiting for Python's lock. A poll needs the lock
dozens of times, and would by default wait up to 5 ms each time."""


class _Api(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # Outside the layer that answers 500, so that those answers have an id too.
        return RequestLog(super().build_middleware_stack())

    def openapi(self) -> dict[str, Any]:
        # FastAPI lists a model only under a route's own media type, which problems do not share.
        document = super().openapi()
        document["components"]["schemas"] |= problem_schemas()
        describe_security(document)
        return document


def create_app(settings: Settings, is_stopping: Callable[[], bool] = lambda: False) -> FastAPI:
    """Long polls and event streams end early once `is_stopping` returns True."""

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, object]]:
        blobs = open_blobs(settings)
        with (
            closing(Database(settings.database_url)) as database,
            closing(Publisher(settings)) as publisher,
            housekeeping(settings, database, blobs),
        ):
            read_deadline = ReadDeadline(settings.database_wait_seconds)
            task_limits = TaskLimits(settings.prediction_threads)
            model_cache = ModelCache(
                database, blobs, read_deadline, task_limits, settings.max_loaded_model_bytes
            )
            sweep = asyncio.create_task(model_cache.drop_erased_models())
            sys.setswitchinterval(_SWITCH_SECONDS)
            yield {
                "settings": settings,
                "database": database,
                "blobs": blobs,
                "publisher": publisher,
                "read_deadline": read_deadline,
                "authenticator": Authenticator(
                    database, read_deadline, require_keys=settings.require_keys
                ),
                "task_limits": task_limits,
                "model_cache": model_cache,
                "is_stopping": is_stopping,
            }
            sweep.cancel()

    app = _Api(
        title="Fairhead",
        version=version("fairhead"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        dependencies=[Depends(check_path_ids)],
        responses=PROBLEM_RESPONSES,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(predictions.PredictShortcut)
    app.add_middleware(BodyLimit, uploads=("/v1/datasets", "/v1/models"))
    app.add_middleware(AuthMiddleware, settings=settings)
    answer_errors_as_problems(app)
    resources = (datasets, jobs, events, results, models, predictions, contents)
    for module in (*resources, project, webhooks, operations):
        app.include_router(module.router)
    add_pages(app)
    return app
