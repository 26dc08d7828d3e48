import io
from zipfile import ZipFile

from PIL import Image


def image_bytes(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def plain_image(colour):
    return image_bytes(Image.new("RGB", (8, 8), colour))


def write_zip(path, files):
    with ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path
