"""A torchvision ResNet-18 that was trained elsewhere makes the round trip over HTTP."""

import io
from zipfile import ZipFile

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image
from torchvision import models, transforms

from fairhead_client import Client

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PREPARE = transforms.Compose(
    [
        transforms.Resize(36),
        transforms.CenterCrop(32),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)


@pytest.fixture(scope="module")
def faces(real_data):
    path = real_data("utkface-200-sample.zip")
    with ZipFile(path) as archive:
        [table] = [name for name in archive.namelist() if name.endswith("metadata.csv")]
        rows, folder = pd.read_csv(archive.open(table)), table.removesuffix("metadata.csv")
        images = [Image.open(io.BytesIO(archive.read(folder + name))) for name in rows.file_name]
    rows["over_35"] = rows.over_35.eq("yes").astype(int)
    rows["part"] = np.resize(["train", "validation", "test"], len(rows))
    return path, rows, images, torch.stack(list(map(PREPARE, images)))


@pytest.fixture(scope="module")
def network(faces):
    _, rows, _, pixels = faces
    torch.manual_seed(0)
    network, labels = models.resnet18(num_classes=2), torch.tensor(rows.over_35.to_numpy(int))
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    for batch in torch.arange(0, len(rows), 3).chunk(5):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(pixels[batch]), labels[batch]).backward()
        optimizer.step()
    return network.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def client(api):
    with Client(api.url) as client:
        yield client


@pytest.fixture(scope="module")
def job(client, faces, network, tmp_path_factory):
    weights = tmp_path_factory.mktemp("network") / "weights.safetensors"
    safetensors.torch.save_file(network.state_dict(), weights)
    model = client.import_model(
        weights,
        library="torchvision",
        architecture="resnet18",
        classes=[0, 1],
        resize=36,
        interpolation="bilinear",
        image_size=32,
        mean=MEAN,
        std=STD,
    )
    archive = client.upload(faces[0])
    dataset = client.upload(faces[1], images=archive)
    client.delete_dataset(archive)
    job = client.create_job(
        dataset,
        label="over_35",
        sensitive=["gender"],
        split={"column": "part"},
        backbone={"model": model, "unseen": ["validation", "test"]},
    )
    return client.wait(job)


def test_only_the_last_layer_differs(client, job, faces, network, tmp_path):
    before = network.state_dict()
    after = safetensors.torch.load_file(client.download(job, tmp_path / "fair", "safetensors"))
    fair = models.resnet18(num_classes=2).eval().requires_grad_(False)
    fair.load_state_dict(after, strict=True)

    assert {key for key in before if not before[key].equal(after[key])} == {"fc.weight", "fc.bias"}
    scores = fair(faces[3]).softmax(1)[:, 1]
    np.testing.assert_allclose(scores, client.predictions(job)["score"], rtol=0, atol=1e-4)


def test_the_report_shows_the_network_as_it_came(client, job, faces, network):
    _, rows, _, pixels = faces
    hits = network(pixels).argmax(1).numpy() == rows.over_35
    report = client.report(job)
    assert report.test.original.metrics["accuracy"].value == pytest.approx(hits[2::3].mean())
    assert not [warning for warning in report.warnings if "maybe_seen" in warning.code]


def test_onnx_runtime_takes_the_original_files_pixels(client, job, faces, tmp_path):
    session = onnxruntime.InferenceSession(client.download(job, tmp_path / "fair", "onnx"))
    pixels = np.stack([np.array(image.convert("RGB")) for image in faces[2][:200]])
    decisions, scores = session.run(["prediction", "score"], {"image": pixels})

    expected = client.predictions(job)[:200]
    np.testing.assert_allclose(scores, expected["score"], rtol=0, atol=1e-4)
    assert decisions.tolist() == expected["prediction"].to_pylist()
