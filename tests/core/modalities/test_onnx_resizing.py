import numpy as np
import onnxruntime
import pytest
from PIL import Image
from torchvision import transforms

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.modalities.image.onnx_inputs import add_resizing


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("resize", [(37,), (40, 33)])
def test_fairhead_onnx_and_torchvision_frame_alike(tmp_path, interpolation, resize):
    resizing, graph = ResizeAndCrop(32, resize, interpolation), Graph()
    shape = [BATCH, "height", "width", 3]
    framed = add_resizing(graph, graph.input("image", np.uint8, shape), resizing)
    graph.output("framed", framed, np.uint8, [BATCH, 32, 32, 3])
    graph.save(tmp_path / "framing.onnx", {})
    session = onnxruntime.InferenceSession(tmp_path / "framing.onnx")
    theirs = transforms.Compose(
        [
            transforms.Resize(resize, transforms.InterpolationMode(interpolation)),
            transforms.CenterCrop(32),
        ]
    )
    for size in [(37, 37), (20, 51), (131, 64), (200, 200)]:
        pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8)
        expected = np.array(theirs(Image.fromarray(pixels)))
        np.testing.assert_array_equal(resizing.apply(Image.fromarray(pixels)), expected)
        np.testing.assert_array_equal(session.run(None, {"image": pixels[None]})[0][0], expected)
