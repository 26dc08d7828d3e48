"""The console and the API's reference. Neither loads anything from another host."""

from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from fairhead.notions import NOTIONS
from fairhead.report.html.glossary import METRICS, NOTION_TERMS
from fairhead_api.auth.middleware import CONSOLE_FILES
from fairhead_api.dependencies import AuthenticatorDep

_FOLDER = Path(__file__).parents[1] / "console"
_SWAGGER = f"{CONSOLE_FILES}swagger"
_POLICY = (
    "default-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

_router = APIRouter(include_in_schema=False)


class _UncachedFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser must not mix scripts from before and after an upgrade."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_pages(app: FastAPI) -> None:
    app.include_router(_router)
    app.mount(_SWAGGER, StaticFiles(directory=str(files("fastapi_offline") / "static")))
    app.mount(CONSOLE_FILES.rstrip("/"), _UncachedFiles(directory=_FOLDER))


@_router.get("/")
def get_console() -> HTMLResponse:
    page = (_FOLDER / "index.html").read_bytes()
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})


@_router.get(f"{CONSOLE_FILES}start")
async def get_start(authenticator: AuthenticatorDep) -> dict[str, object]:
    """What the console needs before anyone has signed in."""
    return {
        "needs_key": not await authenticator.is_keyless(),
        "metrics": {name: asdict(term) for name, term in METRICS.items()},
        "notions": {
            name: {**asdict(NOTION_TERMS[name]), "metric": notion.metric, "budget": notion.budget}
            for name, notion in NOTIONS.items()
        },
    }


@_router.get("/docs")
def get_reference() -> HTMLResponse:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="Fairhead",
        swagger_js_url=f"{_SWAGGER}/swagger-ui-bundle.js",
        swagger_css_url=f"{_SWAGGER}/swagger-ui.css",
        swagger_favicon_url=f"{CONSOLE_FILES}icon.svg",
    )
