"""Images of more than 8 bits a channel."""

import io
import struct
import zlib
from zipfile import ZipFile

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import fairhead
from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.cache import Cache
from fairhead.common.progress import Stages
from fairhead.data.dataset import read_dataset
from fairhead.modalities.image.grey_range import choose_grey_range, grey_range_warnings
from fairhead.modalities.image.pixels import decode_image, extent
from fairhead.modalities.image.source import ImageSource
from fairhead.pipeline.run import run_job, set_up
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.core.data.zips import image_bytes, write_zip
from tests.core.made_up import IMAGE_SPEC, QUICK_FDR, warning_codes
from tests.support import ROOT

BACKBONE = IMAGE_SPEC["backbone"] | {"name": "test_resnet", "image_size": 16}
SPEC = {"label": "finding", "sensitive": ["sex"], "backbone": BACKBONE, "method": QUICK_FDR}
RAMP = np.arange(256).reshape(16, 16)
(SIDEWAYS := Image.Exif())[0x0112] = 6


def tiff(values):
    return image_bytes(Image.fromarray(values), "TIFF")


def unsigned_tiff(values):
    """Pillow marks 32-bit integers as signed, so its SampleFormat tag is rewritten."""
    tag = struct.pack("<HHI", 339, 3, 1)
    return tiff(values.astype(np.uint32).view(np.int32)).replace(tag + b"\2", tag + b"\1")


def colour_png(values):
    """Pillow writes no 16-bit colour."""

    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0))
    lines = b"".join(b"\0" + line.repeat(3).astype(">u2").tobytes() for line in values)
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
    )


def write_scans(path, scans):
    lines = [f"{row}.tif,{row % 2},{'fm'[row // 2 % 2]}" for row in range(len(scans))]
    files = {f"{row}.tif": tiff(scan) for row, scan in enumerate(scans)}
    return write_zip(path, files | {"metadata.csv": "\n".join(["file_name,finding,sex", *lines])})


def scans(count=120):
    random = np.random.default_rng(0)
    return [
        random.integers(1500 * (1 + row % 2), size=(16, 16), dtype="u2") for row in range(count)
    ]


@pytest.mark.parametrize(
    "file",
    [
        image_bytes(Image.fromarray((RAMP * 16).astype(np.uint16))),
        tiff((RAMP * 4).astype(np.uint16)),
        tiff((RAMP * 257).astype(np.uint16)),
        tiff((RAMP + 32768).astype(np.uint16)),
        tiff(RAMP.astype(np.int32)),
        tiff((RAMP << 23).astype(np.int32)),
        tiff((RAMP * 16 - 1024).astype(np.int32)),
        tiff((RAMP / 255).astype(np.float32)),
        tiff((RAMP * 16).astype(np.float32)),
        tiff((RAMP * 256).astype(np.float32)),
        unsigned_tiff(RAMP << 24),
        colour_png(RAMP * 16),
        image_bytes(Image.fromarray(np.rot90(RAMP * 16).astype(np.uint16)), exif=SIDEWAYS),
    ],
    ids=range(13),
)
def test_a_ramp_of_any_depth_spans_every_grey(file):
    resizing = ResizeAndCrop(
        16, grey_range=choose_grey_range(np.array([extent(file)], dtype=float))
    )
    for image in (file, Image.open(io.BytesIO(file))):
        np.testing.assert_array_equal(decode_image(image, resizing), np.dstack([RAMP] * 3))


def test_twelve_bit_scans_are_read_by_their_bit_depth():
    path = ROOT / "tests" / "cases" / "twelve-bit-scans.zip"
    names = [f"{row}.png" for row in range(8)]
    images = ImageSource([(path, names)])
    with ZipFile(path) as archive:
        values = np.stack([Image.open(archive.open(name)) for name in names])

    pixels = images.read(
        np.arange(8), ResizeAndCrop(16, grey_range=choose_grey_range(images.extents()))
    )

    np.testing.assert_array_equal(pixels[..., 0], values // 16)
    assert (pixels.min(), pixels.max()) == (0, 255)


def test_a_stray_bright_pixel_that_darkens_every_image_is_pointed_out():
    extents = np.array([[0, 4095, 0]] * 9 + [[0, 65535, 0]], dtype=float)
    (warning,) = grey_range_warnings(extents, choose_grey_range(extents))
    assert "9 of 10 images are read nearly black" in warning.message


@pytest.mark.parametrize(("value", "grey_range"), [(0.5, None), (np.nan, (0, 1))])
def test_floats_without_a_scale_are_refused_with_the_cause(tmp_path, value, grey_range):
    values, resizing = np.full((4, 4), value, np.float32), ResizeAndCrop(4, grey_range=grey_range)
    images = ImageSource([(write_scans(tmp_path / "zip", [values]), ["0.tif"])])
    with pytest.raises(fairhead.InputError, match="floating-point"):
        images.read(np.arange(1), resizing)
    with pytest.raises(fairhead.InputError, match="floating-point"):
        decode_image(tiff(values), resizing)


def test_a_model_keeps_its_scale_wherever_it_runs(tmp_path):
    result = fairhead.finetune(write_scans(tmp_path / "all.zip", scans()), **SPEC)
    result.model.save(tmp_path / "model.zip")
    model = fairhead.load(tmp_path / "model.zip")
    model.export(tmp_path / "model.onnx", "onnx")
    # Alone, these would pass for images of 11 bits.
    dim, expected = scans()[::2], result.predictions["score"].to_numpy()[::2]

    def job(name, images):
        data = read_dataset(write_scans(tmp_path / f"{name}.zip", images), tmp_path / name)
        spec = parse_spec({"kind": "predict", "dataset": "data", "model": "model"})
        return run_job(
            spec, Sources({"data": data}, {"model": tmp_path / "model.zip"}), cache=tmp_path
        )

    raw = np.float32([np.dstack([scan] * 3) for scan in dim])
    for scores in (
        model.predict(dim).score,
        model.predict([tiff(scan) for scan in dim]).score,
        model.predict([np.uint8(scan // 16) for scan in dim]).score,
        job("dim", dim).predictions["score"],
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["score"], {"image": raw})[0],
    ):
        np.testing.assert_allclose(scores, expected, atol=2e-5)
    assert "pixel_range_mismatch" not in warning_codes(result.report)
    assert warning_codes(job("wider", [scan * 16 for scan in dim]).report) == {
        "pixel_range_mismatch"
    }
    with pytest.warns(fairhead.InputWarning, match="cut off.*4,096 for white"):
        model.predict(dim[0] * 16)


def test_test_rows_do_not_decide_the_scale(tmp_path):
    archives = {"data": scans(), "test": [scan * 16 for scan in scans(40)]}
    datasets = {
        name: read_dataset(write_scans(tmp_path / f"{name}.zip", images), tmp_path / name)
        for name, images in archives.items()
    }
    spec = parse_spec(SPEC | {"dataset": "data", "split": {"test": "test"}})

    prepared = set_up(spec, Sources(datasets), Cache(tmp_path), "cpu", Stages(None)).prepared

    assert prepared.preprocessor.architecture.grey_range == (0, 4096)
    assert [warning.code for warning in prepared.warnings] == ["pixel_range_mismatch"]
