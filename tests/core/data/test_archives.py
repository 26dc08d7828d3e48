"""Images in zips and tars, with a metadata table in any format."""

import io
import tarfile
import zlib
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.errors import InputError
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.dataset import read_dataset
from fairhead.data.rows import Rows
from fairhead.modalities.image.modality import images_of
from tests.core.data.zips import image_bytes, plain_image, write_zip

TABLE = pd.DataFrame({"file_name": ["b/blue.png", "réd.png"], "label": [0, 1]})
IMAGES = {"réd.png": plain_image("red"), "b/blue.png": plain_image("blue")}
FILES = {"metadata.csv": TABLE.to_csv(index=False).encode(), **IMAGES}
COLOURS = [[0, 0, 255], [255, 0, 0]]


def write_tar(path, files, mode="w", links=()):
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        for name, kind, target in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            archive.addfile(entry)
    return path


def read(path, limits=DEFAULT_LIMITS, **options):
    return read_dataset(path, path.with_name(f"{path.name}-read"), limits=limits, **options)


def colours(dataset, limits=DEFAULT_LIMITS):
    images = images_of(Rows((dataset,), ("dataset",), limits))
    return images.read(np.arange(len(images)), ResizeAndCrop(4))[:, 0, 0].tolist()


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_a_tar_from_a_mac_with_a_wrapping_folder_is_read(tmp_path, mode):
    files = {f"./faces/{name}": content for name, content in FILES.items()}
    files |= {"./faces/._metadata.csv": b"\0\5", "./faces/.DS_Store": b"\0"}
    assert colours(read(write_tar(tmp_path / "upload", files, mode))) == COLOURS


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("metadata.tsv", lambda file: TABLE.to_csv(file, sep="\t")),
        ("metadata.csv.gz", lambda file: TABLE.to_csv(file, compression="gzip")),
        ("metadata.jsonl", lambda file: TABLE.to_json(file, orient="records", lines=True)),
        ("metadata.parquet", TABLE.to_parquet),
        ("Metadata.xlsx", TABLE.to_excel),
    ],
)
def test_the_metadata_may_have_any_format(tmp_path, name, write):
    write(table := io.BytesIO())
    dataset = read(write_zip(tmp_path / "upload", {name: table.getvalue(), **IMAGES}))
    assert dataset.table().to_pydict() == TABLE.to_dict("list")
    assert colours(dataset) == COLOURS


def test_a_missing_image_is_counted_at_upload_and_named_in_a_job(tmp_path):
    files = {name: content for name, content in FILES.items() if name != "réd.png"}
    dataset = read(write_zip(tmp_path / "upload", files))
    assert dataset.profile.missing_images.model_dump() == {"count": 1, "first": ["réd.png"]}
    with pytest.raises(InputError, match=r"'réd\.png' \(row 1\) is not in the archive"):
        colours(dataset)


def test_a_new_table_finds_its_rows_in_an_earlier_archive(tmp_path):
    first = read(write_tar(tmp_path / "upload", FILES))
    TABLE[::-1].to_parquet(tmp_path / "later")
    later = read(tmp_path / "later", images=first)
    assert colours(later) == COLOURS[::-1]
    assert later.profile.archive_digest == first.profile.archive_digest
    assert later.profile.digest != first.profile.digest


@pytest.mark.parametrize("write", [write_zip, write_tar])
@pytest.mark.parametrize("name", ["../out.png", "/tmp/out.png", "a/../../out.png", "..\\out.png"])
def test_a_path_cannot_leave_the_archive(tmp_path, write, name):
    with pytest.raises(InputError) as refusal:
        read(write(tmp_path / "upload", FILES | {name: b"x"}))
    assert refusal.value.code == "unsafe_path"
    assert not list(tmp_path.rglob("out.png"))


def test_no_link_or_name_reaches_a_file_outside(tmp_path):
    (outside := tmp_path / "outside.png").write_bytes(plain_image("green"))
    names = ["réd.png", "soft.png", "hard.png", str(outside), "../outside.png"]
    files = IMAGES | {
        "metadata.csv": "\n".join(["file_name,label", *(f"{n},1" for n in names)]).encode()
    }
    links = [
        ("soft.png", tarfile.SYMTYPE, str(outside)),
        ("hard.png", tarfile.LNKTYPE, str(outside)),
    ]
    zipped = write_zip(tmp_path / "zip", files)
    with ZipFile(zipped, "a") as archive:
        link = ZipInfo("soft.png")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(outside))

    for path in (zipped, write_tar(tmp_path / "tar", files, links=links)):
        assert read(path).profile.missing_images.first == names[1:]


def test_a_hard_link_within_a_tar_is_its_target(tmp_path):
    files = {"metadata.csv": FILES["metadata.csv"], "réd.png": IMAGES["réd.png"]}
    path = write_tar(tmp_path / "upload", files, links=[("b/blue.png", tarfile.LNKTYPE, "réd.png")])
    assert colours(read(path)) == [COLOURS[1]] * 2


@pytest.mark.parametrize("write", [write_zip, write_tar])
@pytest.mark.parametrize("limit", [{"max_archive_files": 2}, {"max_unpacked_bytes": 100}])
def test_an_archive_past_a_limit_is_refused(tmp_path, write, limit):
    with pytest.raises(InputError, match=f"FAIRHEAD_{next(iter(limit)).upper()}"):
        read(write(tmp_path / "upload", FILES), Limits(**limit))


def test_an_image_with_too_many_pixels_is_named(tmp_path):
    with ZipFile(tmp_path / "upload", "w", ZIP_DEFLATED) as archive:
        for name, content in (FILES | {"réd.png": image_bytes(Image.new("1", (9, 8)))}).items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match=r"'réd\.png' \(row 1\) is too large"):
        colours(read(tmp_path / "upload"), Limits(max_image_pixels=64))


def test_a_member_that_is_larger_than_it_says_is_refused(tmp_path):
    with ZipFile(tmp_path / "upload", "w", ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", "a,b\n" + "1,2\n" * 100)
        (entry,) = archive.infolist()
        entry.file_size, entry.CRC = 8, zlib.crc32(b"a,b\n1,2\n")
    with pytest.raises(InputError, match=r"'rows\.csv' in the zip is damaged"):
        read(tmp_path / "upload")


def test_a_tar_header_is_not_read_whatever_its_size(tmp_path):
    with tarfile.open(tmp_path / "upload", "w") as archive:
        entry = tarfile.TarInfo("metadata.csv")
        entry.pax_headers = {"comment": "x" * 2**21}
        archive.addfile(entry)
    with pytest.raises(InputError, match="tar file is damaged"):
        read(tmp_path / "upload")


def test_a_damaged_tar_header_is_not_taken_for_the_end(tmp_path):
    path = write_tar(tmp_path / "upload", FILES)
    path.write_bytes(path.read_bytes().replace(b"b/blue.png\0", b"b/blow.png\0"))
    with pytest.raises(InputError, match="tar file is damaged"):
        read(path)


def test_a_tar_that_is_cut_short_is_refused(tmp_path):
    path = write_tar(tmp_path / "upload", FILES, "w:gz")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@pytest.mark.parametrize(
    ("train", "test", "folders"),
    [
        ("set/train/metadata.csv", "set/test/metadata.jsonl", ("set/train/", "set/test/")),
        ("training/metadata.csv", "testing/metadata.jsonl", ("training/", "testing/")),
        ("train.csv", "metadata_test.jsonl", ("", "")),
    ],
)
def test_the_tables_of_several_splits_are_joined(tmp_path, train, test, folders):
    files = {
        train: "file_name,label,age\nb/blue.png,0,30\n",
        test: '{"file_name": "réd.png", "age": 2.5, "label": null}',
        f"{folders[0]}b/blue.png": IMAGES["b/blue.png"],
        f"{folders[1]}réd.png": IMAGES["réd.png"],
    }
    dataset = read(write_zip(tmp_path / "upload", files))
    assert dataset.table(["label", "age", "split"]).to_pydict() == {
        "label": [0, None],
        "age": [30, 2.5],
        "split": ["train", "test"],
    }
    assert colours(dataset) == COLOURS
