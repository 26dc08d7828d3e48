"""Storing an uploaded model, and a model's exports."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select

from fairhead.bundle.exports import ExportFormat, Outputs, export_model, formats_of
from fairhead.bundle.importing import import_model
from fairhead.bundle.importing.description import Description
from fairhead.bundle.manifest import Manifest
from fairhead.bundle.online_graph import GRAPH_NAME, export_graph
from fairhead.common.limits import Limits
from fairhead.modalities.registry import MODALITIES, find_family
from fairhead_store.admission import Admission, erasing_if_refused
from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database
from fairhead_store.database.records import is_id, new_id, not_found_if_deleted
from fairhead_store.database.tables import Json, ModelRecord


def summary_of(manifest: Manifest) -> Json:
    shown = {"kind", "label", "classes", "backbone", "calibration", "provenance"}
    return manifest.model_dump(mode="json", include=shown)


def export_formats(model: ModelRecord) -> dict[str, str]:
    """Each with the ending of its file. A stored model gains the formats of later versions."""
    kind = MODALITIES[model.summary["kind"]].dataset_kind
    _, family = find_family(model.summary["backbone"]["name"], kind)
    return formats_of(model.summary["kind"], family)


def store_model(
    database: Database,
    blobs: Blobs,
    upload: Path,
    description: Description | None,
    limits: Limits,
    admission: Admission,
    *,
    name: str | None = None,
    metadata: Json | None = None,
) -> ModelRecord:
    model_id = new_id("mdl")
    key = paths.imported_bundle_key(model_id)
    with erasing_if_refused(blobs, paths.prefix_of(key)), blobs.scratch() as folder:
        bundle = folder / "bundle.zip"
        summary = summary_of(import_model(upload, description, bundle, limits))
        size = bundle.stat().st_size
        record = ModelRecord(id=model_id, size_bytes=size, summary=summary, bundle_key=key)
        record.name, record.user_metadata = name, metadata or {}
        blobs.put(key, bundle)
        with admission.adding(database, record) as session:
            session.add(record)
    return record


def export_key(model: ModelRecord, format: ExportFormat, outputs: Outputs | None) -> str:
    return paths.export_key(model.bundle_key, f"{outputs or 'model'}.{format}")


def store_export(
    database: Database,
    blobs: Blobs,
    model: ModelRecord,
    format: ExportFormat,
    outputs: Outputs | None,
) -> None:
    def export(bundle: Path, target: Path) -> None:
        export_model(bundle, format, target, outputs=outputs)

    _store_beside(database, blobs, model, export_key(model, format, outputs), export)


def online_graph_key(model: ModelRecord) -> str:
    return paths.export_key(model.bundle_key, GRAPH_NAME)


def store_online_graph(database: Database, blobs: Blobs, model: ModelRecord) -> None:
    _store_beside(database, blobs, model, online_graph_key(model), export_graph)


def project_of(database: Database, model_id: str) -> str | None:
    """None if there is no such model."""
    query = select(ModelRecord.project).filter_by(id=model_id)
    with database.read() as session:
        return session.scalar(query) if is_id(model_id) else None


def _store_beside(
    database: Database,
    blobs: Blobs,
    model: ModelRecord,
    key: str,
    export: Callable[[Path, Path], None],
) -> None:
    with blobs.scratch() as folder, not_found_if_deleted(database, [model]):
        file = folder / Path(key).name
        export(blobs.fetch(model.bundle_key), file)
        blobs.put(key, file)
    # A delete may have swept the model's folder before the export arrived there.
    with database.read() as session:
        if session.get(ModelRecord, model.id) is None:
            blobs.erase(paths.prefix_of(model.bundle_key))
