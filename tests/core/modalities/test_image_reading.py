import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.errors import InputError
from fairhead.data.dataset import read_dataset
from fairhead.modalities.image.pixels import decode_image
from fairhead.modalities.image.source import ImageSource
from tests.core.data.zips import image_bytes, plain_image, write_zip

RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (9, 5), 100), "PNG", (100, 100, 100)),
        (Image.new("1", (9, 5), 1), "PNG", (255, 255, 255)),
        (Image.new("I;16", (9, 5), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("I;16B", (9, 5), 100 * 257), "TIFF", (100, 100, 100)),
        (Image.new("RGBA", (9, 5), (*RED, 255)), "PNG", RED),
        (Image.new("RGBA", (9, 5), (*RED, 0)), "PNG", (255, 255, 255)),
        (Image.new("RGB", (9, 5), RED).convert("P"), "GIF", RED),
        (Image.new("CMYK", (9, 5), (0, 255, 255, 0)), "JPEG", RED),
    ],
)
def test_every_mode_keeps_its_colour(image, kind, colour):
    pixels = decode_image(image_bytes(image, kind), ResizeAndCrop(4))
    assert (pixels.shape, pixels.dtype) == ((4, 4, 3), np.uint8)
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, (4, 4, 3)), atol=2)


def test_a_photo_taken_sideways_is_turned_upright():
    upright = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = image_bytes(Image.fromarray(np.rot90(upright)), exif=exif)
    np.testing.assert_array_equal(decode_image(stored, ResizeAndCrop(8)), upright)


def test_a_wide_image_is_cropped_to_its_centre():
    wide = np.random.default_rng(0).integers(256, size=(8, 24, 3), dtype=np.uint8)
    np.testing.assert_array_equal(decode_image(wide, ResizeAndCrop(8)), wide[:, 8:16])


def test_an_image_gives_the_same_pixels_however_it_arrives(tmp_path):
    array = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    path = tmp_path / "a.png"
    Image.fromarray(array).save(path)
    source = ImageSource(
        [(write_zip(tmp_path / "z", {"metadata.csv": "", "a.png": path.read_bytes()}), ["a.png"])]
    )
    (expected,) = source.read(np.array([0]), ResizeAndCrop(16))
    for image in (array, path, str(path), path.read_bytes(), Image.fromarray(array)):
        np.testing.assert_array_equal(decode_image(image, ResizeAndCrop(16)), expected)


@pytest.mark.parametrize(
    "image", [b"text", "absent.png", np.zeros((4, 4, 3)), np.zeros((3, 9, 9), np.uint8), None]
)
def test_what_is_no_image_is_refused(image):
    with pytest.raises(InputError, match="cannot be read"):
        decode_image(image, ResizeAndCrop(4))


def test_rows_come_from_several_zips_in_the_order_asked(tmp_path):
    files = {"metadata.csv": "", "r.png": plain_image(RED), "b.png": plain_image(BLUE)}
    first = write_zip(tmp_path / "first", files)
    second = write_zip(tmp_path / "second", {"metadata.csv": "", "copy.png": plain_image(RED)})
    source = ImageSource([(first, ["b.png", "r.png"]), (second, ["copy.png"])])
    rows = np.random.default_rng(0).integers(3, size=600)
    np.testing.assert_array_equal(
        source.read(rows, ResizeAndCrop(2))[:, 0, 0], np.array([BLUE, RED, RED])[rows]
    )
    assert len(source) == 3
    assert source.fingerprints[0] != source.fingerprints[1] == source.fingerprints[2]


def test_an_image_that_is_cut_short_is_named(tmp_path):
    files = {"metadata.csv": "", "good.png": plain_image(RED), "cut.png": plain_image(RED)[:50]}
    source = ImageSource([(write_zip(tmp_path / "z", files), ["good.png", "cut.png"])])
    with pytest.raises(InputError, match=r"'cut.png' \(row 1\)"):
        source.read(np.arange(2), ResizeAndCrop(4))


def test_a_folder_zipped_on_a_mac_or_listed_on_windows_is_read(tmp_path):
    files = {
        "set/metadata.csv": "file_name,y\n./img/a.png,1\nimg\\zo\u00eb.png,0\n001,1\n",
        "set/img/a.png": plain_image(RED),
        "set/img/zoe\u0308.png": plain_image(BLUE),
        "set/001": plain_image(RED),
        "set/.DS_Store": "x",
        "__MACOSX/set/._metadata.csv": "x",
    }
    dataset = read_dataset(write_zip(tmp_path / "upload", files), tmp_path / "out")
    assert (dataset.profile.kind, dataset.archive_path) == ("images", tmp_path / "upload")
    source = ImageSource([(dataset.archive_path, dataset.table()["file_name"].to_pylist())])
    np.testing.assert_array_equal(
        source.read(np.arange(3), ResizeAndCrop(1))[:, 0, 0], [RED, BLUE, RED]
    )


def test_the_digest_covers_the_images(tmp_path):
    def digest(colour):
        files = {"metadata.csv": "file_name,y\na.png,1\n", "a.png": plain_image(colour)}
        return read_dataset(write_zip(tmp_path / "z", files), tmp_path / "out").profile.digest

    assert digest(RED) != digest(BLUE)


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        ({"metadata.csv": "file_name,y\nb,0\n", "b.png": ""}, "missing_image", "'b'.*'b.png'"),
        ({"metadata.csv": "file_name,y\n,1\n"}, "missing_image", "none of the images"),
        ({"metadata.csv": "filename,y\na,1\n"}, "missing_file_name", "'filename'"),
        ({"a.png": ""}, "missing_metadata", "metadata.csv"),
        ({"a/metadata.csv": "", "b/metadata.csv": ""}, "several_metadata_files", "b/metadata"),
        ({"xl/workbook.xml": ""}, "corrupt_file", "workbook"),
        ({"x.npy": ""}, "corrupt_file", "npz"),
    ],
)
def test_a_zip_that_is_no_image_dataset_is_refused(tmp_path, files, code, words):
    with pytest.raises(InputError, match=words) as refusal:
        read_dataset(write_zip(tmp_path / "upload", files), tmp_path / "out")
    assert refusal.value.code == code


def test_decoding_needs_no_table_library():
    code = (
        "import sys, fairhead.modalities.image.source;"
        "print(*{'duckdb', 'pyarrow', 'pydantic', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
