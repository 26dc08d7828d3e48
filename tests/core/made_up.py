"""Small made-up datasets on which a plain classifier is unfair."""

import io
from zipfile import ZipFile

import numpy as np
import pandas as pd
from PIL import Image

TABLE_SPEC = {
    "label": "hired",
    "sensitive": ["sex"],
    "backbone": {"hidden": [16, 8], "epochs": 4, "learning_rate": 0.01, "batch_size": 128},
}
IMAGE_SPEC = {
    "label": "bright",
    "sensitive": ["tint"],
    "backbone": {
        "name": "resnet10t",
        "image_size": 32,
        "pretrained": False,
        "epochs": 1,
        "batch_size": 16,
    },
}
QUICK_FDR = {"name": "fdr", "learning_rate": 0.01, "epochs": [100, 300], "alpha": [0.5, 2]}
# Shortened, for the tests of plumbing. The tests of quality use each method's defaults.
_HEADS = {"learning_rate": 0.01, "epochs": [100, 300]}
_NETWORKS = {"learning_rate": 0.01, "epochs": 3, "batch_size": 64}
QUICK_METHODS = [
    {"name": "auto"},
    QUICK_FDR,
    {"name": "last_ft", **_HEADS},
    {"name": "last_ft_rw", **_HEADS},
    {"name": "last_ft_reg", **_HEADS, "alpha": [0.5, 2]},
    {"name": "full_ft_reg", **_NETWORKS, "alpha": [0.5, 2]},
    {"name": "surgical", **_NETWORKS},
    {"name": "fair_n", **_NETWORKS},
    {"name": "afr", "gamma": [0, 2], "l2": 0.1},
]


def applicants(rows=3000, seed=0):
    """`club` says much about sex, and men are hired more often at the same skill."""
    random = np.random.default_rng(seed)
    male = random.random(rows) < 0.6
    skill = random.normal(size=rows)
    merit = 1.5 * skill + 2.6 * male - 1.9 + random.logistic(size=rows) * 0.6
    return pd.DataFrame(
        {
            "exam": (skill + random.normal(size=rows) * 0.6).round(3),
            "club": (2.5 * male + random.normal(size=rows)).round(3),
            "city": random.choice(["Oslo", "Lima", "Pune"], rows),
            "sex": np.where(male, "m", "f"),
            "age": random.choice(["young", "old"], rows),
            "hired": np.where(merit > 0, "yes", "no"),
            "grade": np.array(["c", "b", "a"])[np.digitize(merit, [-1.2, 0.6])],
        }
    )


def hiring(rows=3000, seed=0):
    return applicants(rows, seed).drop(columns=["age", "grade"])


def picture(random, bright, red):
    pixels = random.integers(0, 90, (32, 32, 3)) + 110 * bright
    pixels[..., 0] += 50 * red
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG")
    return file.getvalue()


def write_pictures(path, count=120, seed=0):
    """Writes an archive, and returns its images in row order."""
    random = np.random.default_rng(seed)
    traits = [(row % 2, row // 2 % 2) for row in range(count)]
    images = [picture(random, *trait) for trait in traits]
    lines = [f"{row}.jpg,{b},{'red' if r else 'grey'}" for row, (b, r) in enumerate(traits)]
    with ZipFile(path, "w") as archive:
        archive.writestr("metadata.csv", "\n".join(["file_name,bright,tint", *lines]))
        for row, image in enumerate(images):
            archive.writestr(f"{row}.jpg", image)
    return images


def metric(report, name, side="model", part="test"):
    return report[part][side]["metrics"][name]["value"]


def warning_codes(report):
    return {warning["code"] for warning in report["warnings"]}


def same_weights(first, second):
    states = [model.backbone.state_dict() for model in (first, second)]
    return (
        np.array_equal(first.head.weight, second.head.weight)
        and np.array_equal(first.head.bias, second.head.bias)
        and all(states[0][name].equal(states[1][name]) for name in states[0])
    )
