"""What the remote commands share: option groups, the client and error handling."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

from fairhead_cli.remote.terminal import say, show_json

if TYPE_CHECKING:
    from fairhead_client import Client
    from fairhead_client.results import Result

R = TypeVar("R", bound="Result")

ERROR = 1
USAGE_ERROR = 2

Limit = Annotated[int | None, typer.Option(min=0, help="Only so many of the newest.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]


class UsageError(Exception):
    """The command's arguments are wrong or contradict each other."""


def option_in(panel: str) -> Callable[..., Any]:
    def option(help: str, *names: str, **details: Any) -> Any:
        return typer.Option(*names, help=help, rich_help_panel=panel, **details)

    return option


_option = option_in("Service")


@dataclass(frozen=True)
class ServiceFlags:
    url: Annotated[str | None, _option("Its address.", envvar="FAIRHEAD_URL")] = None
    api_key: Annotated[
        str | None,
        _option("Others can see an argument: prefer the variable.", envvar="FAIRHEAD_API_KEY"),
    ] = None
    json: Annotated[bool, _option("Print JSON, and nothing else, to stdout.", "--json")] = False

    @cached_property
    def client(self) -> "Client":
        """Made on first use. `command` closes it."""
        from fairhead_client import Client

        return Client(self.url, self.api_key)

    def show(self, result: R, for_people: Callable[[R], None]) -> None:
        if self.json:
            show_json(result.as_dict())
        else:
            for_people(result)

    def show_all(self, results: list[R], for_people: Callable[[list[R]], None]) -> None:
        if self.json:
            show_json([result.as_dict() for result in results])
        else:
            for_people(results)

    def confirm(self, verb: str, subject: object) -> None:
        if self.json:
            show_json({verb: str(subject)})
        else:
            say(f"{verb.capitalize()} {subject}")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Turns dataclass parameters' fields into Typer options, and prints errors as one line."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(group := parameter.annotation):
            groups[name] = group
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(function)
    def flat(**given: Any) -> None:
        from fairhead_client import FairheadError

        as_json = given["json"]
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        try:
            function(**given)
        except UsageError as error:
            _fail(USAGE_ERROR, as_json, "wrong_call", str(error))
        except FairheadError as error:
            _fail(ERROR, as_json, error.code, error.detail, error.field, error.hint)
        except BrokenPipeError:
            raise
        except OSError as error:
            detail = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            _fail(ERROR, as_json, "file_error", detail)
        finally:
            if client := vars(given["service"]).get("client"):
                client.close()

    keywords = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    flat.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in keywords}
    return flat


def _fail(
    status: int,
    as_json: bool,
    code: str,
    detail: str,
    field: str | None = None,
    hint: str | None = None,
) -> NoReturn:
    place = f" ({field})" if field and not detail.startswith(field) else ""
    say(f"Error{place}: {detail} {hint or ''}".rstrip(), stderr=True)
    if as_json:
        show_json({"error": {"code": code, "detail": detail, "field": field, "hint": hint}})
    raise typer.Exit(status)
