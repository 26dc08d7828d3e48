import shutil

import pytest

import fairhead
from fairhead.bundle.importing.conversion import convert
from fairhead.bundle.importing.description import TransformerDescription
from fairhead.bundle.importing.screening import screen
from fairhead.common.limits import DEFAULT_LIMITS
from tests.checkpoints import zipped


@pytest.fixture(scope="session")
def bring():
    """What `import_model` does, but in this process, which has loaded the library already."""

    def bring(folder, **fields):
        upload, target = folder.with_suffix(".zip"), folder.with_suffix(".bundle")
        zipped(folder)
        description = TransformerDescription(library="transformers", **fields)
        screen(upload, description, DEFAULT_LIMITS)
        convert(str(upload), description.model_dump(), str(target))
        screen(target, None, DEFAULT_LIMITS)
        return str(target)

    return bring


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    """Unpacks the native export of a model that has been through its bundle."""

    def download(model):
        folder = tmp_path_factory.mktemp("download")
        model.save(folder / "bundle.zip")
        fairhead.load(folder / "bundle.zip").export(folder / "native.zip", "native")
        shutil.unpack_archive(folder / "native.zip", folder / "fair")
        return folder / "fair"

    return download
