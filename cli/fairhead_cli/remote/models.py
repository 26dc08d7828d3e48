"""`fairhead models`."""

from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairhead_cli.remote.base import Limit, Overwrite, ServiceFlags, UsageError, command, option_in
from fairhead_cli.remote.flags import FilterFlags, NamingFlags, read_object, read_rows
from fairhead_cli.remote.report_display import show_warnings
from fairhead_cli.remote.saving import ModelFormat, check_can_save
from fairhead_cli.remote.terminal import (
    local_time,
    say,
    show_list,
    show_naming,
    show_table,
    upload_progress,
)

if TYPE_CHECKING:
    from fairhead_client import Model, Predicted

app = typer.Typer(help="Import, list, download, call and erase models.", no_args_is_help=True)

ModelId = Annotated[str, typer.Argument(metavar="ID")]
ModelOrJobId = Annotated[str, typer.Argument(metavar="ID", help="Of a model, or of its job.")]


_option = option_in("The model that the file came from")


@dataclass(frozen=True)
class DescriptionFlags:
    library: Annotated[
        str | None, _option("lightgbm, xgboost, transformers, timm or torchvision.")
    ] = None
    architecture: Annotated[str | None, _option("Its name there, such as resnet18.")] = None
    classes: Annotated[str | None, _option("In the order of its outputs.", metavar="A,B,...")] = (
        None
    )
    resize: Annotated[str | None, _option("The shorter side, or height,width.")] = None
    interpolation: Annotated[str | None, _option("Such as bilinear or bicubic.")] = None
    image_size: Annotated[int | None, _option("The side of the centre crop.")] = None
    mean: Annotated[str | None, _option("For pixels from 0 to 1.", metavar="R,G,B")] = None
    std: Annotated[str | None, _option("Likewise.", metavar="R,G,B")] = None
    label: Annotated[str | None, _option("The column that it predicts.")] = None
    positive: Annotated[str | None, _option("The class that scores are for.")] = None
    last_layer: Annotated[str | None, _option("Where its last Linear is, if moved.")] = None
    transform_input: Annotated[bool | None, _option("For googlenet and inception_v3.")] = None
    columns: Annotated[
        str | None, _option("If a booster's file names none.", metavar="A,B,...")
    ] = None
    categories: Annotated[
        str | None, _option("If a booster's file lacks them.", metavar="JSON")
    ] = None
    text_column: Annotated[str | None, _option("What a text model reads. Two make a pair.")] = None


@app.command("import")
@command
def import_model(
    *,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, metavar="FILE")],
    description: Annotated[
        Path | None,
        _option("The fields below as JSON. Flags override it.", exists=True, dir_okay=False),
    ] = None,
    flags: DescriptionFlags,
    naming: NamingFlags,
    service: ServiceFlags,
) -> None:
    """Upload a bundle, a booster's file, a zipped transformer, or a network's safetensors."""
    options = asdict(flags) | naming.options()
    given = {name: value for name, value in options.items() if value is not None}
    fields = read_object(description) | given
    with upload_progress(file.name) as on_progress:
        model = service.client.import_model(file, fields, on_progress=on_progress)
    service.show(model, _show)


@app.command("list")
@command
def list_models(*, limit: Limit = None, only: FilterFlags, service: ServiceFlags) -> None:
    """List the models, newest first."""
    service.show_all(list(islice(service.client.models(**only.options()), limit)), _show_all)


@app.command()
@command
def get(model: ModelOrJobId, service: ServiceFlags) -> None:
    """Show what a model predicts, and where it came from."""
    service.show(service.client.model(model), _show)


@app.command()
@command
def inputs(model: ModelOrJobId, service: ServiceFlags) -> None:
    """List the columns that a model reads."""
    service.show_all(
        service.client.model_inputs(model),
        lambda found: show_table(["Column", "Kind"], ([each.name, each.kind] for each in found)),
    )


@app.command()
@command
def download(
    *,
    model: ModelOrJobId,
    format: Annotated[ModelFormat, typer.Option()] = ModelFormat.BUNDLE,
    out: Annotated[Path | None, typer.Option(help="A file. By default named by the ID.")] = None,
    overwrite: Overwrite = False,
    service: ServiceFlags,
) -> None:
    """Save a model."""
    path = out or Path(f"{model}{format.suffix(service.client, model)}")
    check_can_save(path, overwrite)
    service.confirm("saved", service.client.download(model, path, format.value))


@app.command()
@command
def predict(
    *,
    model: ModelOrJobId,
    files: Annotated[
        list[Path],
        typer.Argument(
            exists=True, dir_okay=False, metavar="FILE...", help="Images, or a JSON list of rows."
        ),
    ],
    service: ServiceFlags,
) -> None:
    """Score a few rows or images at once. For a whole dataset, use run --kind predict."""
    stored = service.client.model(model)
    if stored.kind == "images":
        predicted = service.client.predict(stored, images=files)
    elif files[1:]:
        raise UsageError("This model takes one file of rows.")
    else:
        predicted = service.client.predict(stored, read_rows(files[0]))
    service.show(predicted, _show_predicted)


@app.command()
@command
def delete(model: ModelId, service: ServiceFlags) -> None:
    """Erase a model."""
    service.client.delete_model(model)
    service.confirm("deleted", model)


def _show_all(models: "list[Model]") -> None:
    rows = ([m.label, m.backbone.get("name"), local_time(m.created_at)] for m in models)
    show_list(models, ["Label", "Backbone", "Created"], rows)


def _show(model: "Model") -> None:
    say(f"{model.id}: {model.backbone.get('name')}, for {model.kind}", style="bold")
    show_naming(model)
    if model.label:
        say(f"Label: {model.label}")
    say(f"Classes: {', '.join(map(str, model.classes))}")
    if model.calibration:
        line = "{slope:.10g} * logit(score) + {intercept:.10g}".format(**model.calibration)
        say(f"Probability: sigmoid({line})")
    say(f"Job: {model.job}" if model.job else "Imported")
    for title, linked in {"Dataset": model.dataset, "Parent": model.parent}.items():
        if linked:
            say(f"{title}: {linked}")


def _show_predicted(predicted: "Predicted") -> None:
    def cell(name: str, value: object) -> object:
        return f"{value:.4f}" if isinstance(value, float) and name != "prediction" else value

    rows = ([cell(*each) for each in row.items()] for row in predicted.predictions)
    show_table(list(next(iter(predicted.predictions), ())), rows)
    show_warnings(predicted.warnings)
