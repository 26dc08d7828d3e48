import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.errors import InputError
from fairhead.data.dataset import read_dataset
from fairhead.modalities.image.source import ImageSource
from tests.core.data.zips import plain_image

TEXT = b'file_name,age,note\na.png,39,"x, y"\na.png,50,z\n'


def parquet():
    buffer = io.BytesIO()
    pq.write_table(pa.table({"age": [39, 50], "note": ["x", "y"]}), buffer)
    return buffer.getvalue()


def images(compression):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {"metadata.csv": TEXT, "a.png": plain_image("red")}.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


FILES = {
    "csv": TEXT,
    "gzip": gzip.compress(TEXT, mtime=0),
    "parquet": parquet(),
    "zip": images(zipfile.ZIP_DEFLATED),
    "zip with bzip2": images(zipfile.ZIP_BZIP2),
    "zip with lzma": images(zipfile.ZIP_LZMA),
}


@pytest.mark.parametrize("kind", FILES)
def test_damage_never_surfaces_as_a_library_error(tmp_path, kind):
    random = np.random.default_rng(0)
    refusals = []
    for _ in range(20):
        content = bytearray(FILES[kind])
        content[random.integers(len(content))] = random.integers(256)
        (tmp_path / "upload").write_bytes(content)
        try:
            dataset = read_dataset(tmp_path / "upload", tmp_path / "out")
            if dataset.archive_path:
                ImageSource([(dataset.archive_path, ["a.png"])]).read(
                    np.arange(1), ResizeAndCrop(4)
                )
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert not [message for message in refusals if str(tmp_path) in message]
