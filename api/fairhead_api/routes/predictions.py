"""Online prediction.

A few ordinary rows for a small table model are answered in the event loop, since a thread would
cost more than the model. All other requests take turns on a few threads, a batch at a time.
"""

from contextlib import AsyncExitStack
from tempfile import SpooledTemporaryFile
from time import monotonic
from typing import IO, Any

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from pydantic import ConfigDict
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from fairhead.bundle.online import OnlineModel, PredictionRow
from fairhead.common.errors import Notice
from fairhead.common.population import LabelValue
from fairhead_api.concurrency import TaskLimits
from fairhead_api.dependencies import check_key_again
from fairhead_api.http.bodies import PREDICT_PATH
from fairhead_api.http.problems import EXPECTED_ERRORS, as_problem
from fairhead_api.prediction.bodies import copy_body, is_form, parse_files, parse_rows
from fairhead_api.prediction.model_cache import ModelCache
from fairhead_api.schemas import ResponseModel
from fairhead_api.uploads.multipart import FILE

router = APIRouter(tags=["models"])

_SMALL_BODY_BYTES = 2**13
_LARGE_BODY_BYTES = 2**20
"""A larger body waits on disk, since its rows take several times its size in memory."""
_TURN_SECONDS = 0.05

_ROWS = {"type": "array", "items": {"type": "object"}, "description": "Null means missing."}
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_BODIES = {"application/json": {"rows": _ROWS}, "multipart/form-data": {FILE: _FILES}}
_REQUEST = {
    "required": True,
    "content": {
        media_type: {"schema": {"type": "object", "required": list(fields), "properties": fields}}
        for media_type, fields in _BODIES.items()
    },
}


class Prediction(ResponseModel):
    """With more than two classes, it also has a `score_<class>` for each."""

    model_config = ConfigDict(extra="allow", json_schema_serialization_defaults_required=False)

    row: int
    """The place of the row or the file in the request, counting from 0."""
    prediction: LabelValue
    score: float
    """The softmax of the positive class or, with more than two, of the predicted one."""
    probability: float | None = None
    """With two classes, the calibrated chance of the positive one, if the model is calibrated."""


class Predictions(ResponseModel):
    predictions: list[Prediction]
    warnings: list[Notice]


@router.post(
    "/v1/models/{model_id}/predict",
    response_model=Predictions,
    openapi_extra={"requestBody": _REQUEST},
)
async def predict(model_id: str, request: Request) -> Response:
    """Scores rows, or images sent as files, as a `predict` job would. A read-only key will do.

    A model's first request takes some seconds, in which it is converted to ONNX.
    """
    state = request.state
    models: ModelCache = state.model_cache
    await models.check(state.caller.project, model_id)
    has_files, rows = is_form(request.headers.get("content-type", "")), None
    if not has_files and 0 < int(request.headers.get("content-length", 0)) <= _SMALL_BODY_BYTES:
        rows = parse_rows(await request.body(), state.limits.max_prediction_rows)
        if predictions := _at_once(models.peek(model_id), rows):
            await models.check(state.caller.project, model_id)  # The body may have been slow.
            return _answer(predictions, [])
    async with AsyncExitStack() as held:
        if rows is None:
            rows = await _receive_rows(request, has_files, held)
        async with models.using(model_id) as model:
            return await _in_turns(request, model_id, model, rows)


class PredictShortcut:
    """Takes these requests past FastAPI's routing and dependencies, which cost more than a model.

    The route therefore checks for itself that the model is the caller's.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope.get("method") == "POST" and (found := PREDICT_PATH.fullmatch(scope["path"])):
            [scope["route"]] = router.routes
            try:
                app = await predict(found["model_id"], Request(scope, receive))
            except EXPECTED_ERRORS as error:
                app = as_problem(error)
        await app(scope, receive, send)


def _at_once(model: OnlineModel | None, rows: list[Any]) -> list[PredictionRow] | None:
    return model.predict_at_once(rows) if model else None


async def _receive_rows(request: Request, has_files: bool, held: AsyncExitStack) -> list[Any]:
    state = request.state
    task_limits: TaskLimits = state.task_limits

    def parse(body: IO[bytes]) -> list[Any]:
        body.seek(0)
        if has_files:
            return parse_files(body, request.headers["content-type"], most_rows)
        return parse_rows(body.read(), most_rows)

    most_rows, folder = state.limits.max_prediction_rows, state.blobs.scratch_root
    folder.mkdir(parents=True, exist_ok=True)
    with SpooledTemporaryFile(_LARGE_BODY_BYTES, dir=folder) as body:
        await copy_body(request, body, state.settings.upload_idle_seconds)
        if body.tell() > _LARGE_BODY_BYTES:
            await held.enter_async_context(task_limits.large_predictions)
        return await run_sync(parse, body, limiter=task_limits.prediction_threads)


async def _in_turns(
    request: Request, model_id: str, model: OnlineModel, rows: list[Any]
) -> Response:
    state = request.state
    predictions: list[PredictionRow] = []
    warnings: list[Notice] = []
    batches = model.predict(rows, state.settings.limits, warnings)

    def take_turn() -> Response | None:
        ends_at = monotonic() + _TURN_SECONDS
        for batch in batches:
            predictions.extend(batch)
            if monotonic() > ends_at:
                return None
        return _answer(predictions, warnings)

    while True:
        answer = await run_sync(take_turn, limiter=state.task_limits.prediction_threads)
        await check_key_again(request)
        await state.model_cache.check(state.caller.project, model_id)
        if answer is not None:
            return answer
        if await request.is_disconnected():
            raise ClientDisconnect


def _answer(predictions: list[PredictionRow], warnings: list[Notice]) -> Response:
    body = to_json({"predictions": predictions, "warnings": warnings})
    return Response(body, media_type="application/json")
