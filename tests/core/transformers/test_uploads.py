"""A team's own transformer, in and out again. tests/service runs the same through HTTP."""

import io
import json
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

import fairhead
from fairhead.bundle.importing import import_model
from fairhead.bundle.importing.description import TransformerDescription
from tests.checkpoints import (
    POSTS_JOB,
    classifier,
    fine_tune,
    pipelines_without_fairhead,
    posts,
    save,
    scores_at_home,
    zipped,
)
from tests.core.made_up import QUICK_FDR, metric, write_pictures

POSTS = posts()
LAST_LAYERS = {
    "distilbert": {"classifier.weight", "classifier.bias"},
    "roberta": {"classifier.out_proj.weight", "classifier.out_proj.bias"},
    "gpt2": {"score.weight"},
    "vit": {"classifier.weight", "classifier.bias"},
    "resnet": {"classifier.1.weight", "classifier.1.bias"},
}


def weights_in(folder):
    files = folder.glob("*.safetensors")
    return {k: v for file in files for k, v in safetensors.torch.load_file(file).items()}


def changed(before, after):
    before, after = weights_in(before), weights_in(after)
    assert {k: v.dtype for k, v in before.items()} == {k: v.dtype for k, v in after.items()}
    return {key for key in before if not before[key].equal(after[key])}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Of several shapes, so that resizing and cropping matter."""
    folder = tmp_path_factory.mktemp("pictures")
    squares = write_pictures(folder / "squares.zip", 120)
    with ZipFile(folder / "squares.zip") as source, ZipFile(folder / "all.zip", "w") as archive:
        archive.writestr("metadata.csv", source.read("metadata.csv"))
        for row, square in enumerate(squares):
            path = folder / f"{row}.jpg"
            Image.open(io.BytesIO(square)).resize((25 + row % 41, 70 - row % 37), 0).save(path)
            archive.write(path, path.name)
    return folder / "all.zip", [folder / f"{row}.jpg" for row in range(120)]


@pytest.fixture(scope="module")
def trips(tmp_path_factory, bring, download, pictures):
    """Each kind of model: saved, uploaded, made fairer, downloaded, and run without Fairhead."""
    found, calls = {}, []
    for name in LAST_LAYERS:
        is_text = name not in ("vit", "resnet")
        model, reader = classifier(name, **({} if is_text else {"id2label": {0: "1", 1: "0"}}))
        if name == "distilbert":
            fine_tune(model, reader, POSTS)
        folder = save(tmp_path_factory.mktemp(name) / "ours", model, reader, max_shard_size="40kB")
        bundle = bring(folder)
        if is_text:
            # GPT-2 makes no token of an empty text, and transformers fails on it.
            table = POSTS[1:] if name == "gpt2" else POSTS
            backbone, inputs = {"model": bundle, "text_column": "post"}, list(table.post)
            result, positive = fairhead.finetune(table, **POSTS_JOB, backbone=backbone), "toxic"
            at_home, call = inputs, ("text-classification", {"truncation": True})
        else:
            job = {"label": "bright", "sensitive": ["tint"], "method": QUICK_FDR}
            result, positive = (
                fairhead.finetune(pictures[0], **job, backbone={"model": bundle}),
                "1",
            )
            inputs, call = pictures[1], ("image-classification", {})
            at_home = [Image.open(path) for path in inputs]
        fair = download(result.model)
        calls.append((call[0], fair, inputs, call[1]))
        found[name] = SimpleNamespace(
            folder=folder,
            bundle=bundle,
            inputs=inputs,
            at_home=scores_at_home(model, reader, at_home),
            result=result,
            fair=fair,
            positive=positive,
        )
    for trip, served in zip(found.values(), pipelines_without_fairhead(*calls), strict=True):
        trip.served = served
    return found


@pytest.mark.parametrize("name", LAST_LAYERS)
def test_an_upload_scores_as_it_does_at_home(trips, name):
    trip = trips[name]
    scores = fairhead.load(trip.bundle).predict(trip.inputs).class_scores
    np.testing.assert_allclose(scores, trip.at_home, atol=1e-5)
    assert np.ptp(trip.at_home[:, 0]) > 1e-3


@pytest.mark.parametrize("name", LAST_LAYERS)
def test_the_download_differs_in_the_last_layer_and_decides_as_the_report_says(trips, name):
    trip = trips[name]
    assert changed(trip.folder, trip.fair) == LAST_LAYERS[name]
    for file in trip.fair.glob("*.json"):
        assert file.read_bytes() == (trip.folder / file.name).read_bytes()
    predictions = trip.result.predictions.to_pandas()
    np.testing.assert_allclose(trip.served[trip.positive], predictions.score, atol=2e-4)
    assert list(trip.served.idxmax(axis=1)) == list(predictions.prediction.astype(str))


def test_the_reports_figures_can_be_recounted_from_the_two_checkpoints(trips):
    trip = trips["distilbert"]
    test = trip.result.predictions.to_pandas().split == "test"
    for side, scores in {"original": trip.at_home[:, 1], "model": trip.served.toxic}.items():
        rates = (
            POSTS.assign(flagged=scores > 0.5)[test].groupby(["verdict", "topic"]).flagged.mean()
        )
        gap = rates.unstack().apply(np.ptp, axis=1).max()
        assert metric(trip.result.report, "equalized_odds_gap", side) == pytest.approx(gap)
    assert "hub_revision" not in trip.result.report["provenance"]


def test_onnx_takes_padded_token_ids(trips, tmp_path):
    trip = trips["roberta"]
    trip.result.model.export(tmp_path / "model.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    tokenizer = Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokenizer"])
    for rows in (slice(0, 60), slice(10, 11)):
        tokens = tokenizer.encode_batch(trip.inputs[rows])
        feed = {
            "input_ids": [t.ids for t in tokens],
            "attention_mask": [t.attention_mask for t in tokens],
        }
        np.testing.assert_allclose(
            session.run(["score"], feed)[0], trip.served.toxic[rows], atol=2e-4
        )


def test_onnx_resizes_as_the_image_processor_does(trips, tmp_path):
    trip = trips["resnet"]
    trip.result.model.export(tmp_path / "model.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    scores = [
        session.run(["score"], {"image": np.array(Image.open(p))[None]})[0][0] for p in trip.inputs
    ]
    np.testing.assert_allclose(scores, trip.served["1"], atol=2e-4)


def test_a_pair_of_texts_with_one_logit_in_bfloat16(tmp_path, bring, download):
    model, tokenizer = classifier("bert", id2label={0: "LABEL_0"})
    folder = save(tmp_path / "ours", model.bfloat16(), tokenizer)
    with pytest.raises(fairhead.InputError, match="single logit"):
        bring(folder)
    bundle = bring(folder, classes=["toxic", "fine"], positive="toxic", text_column="post,parent")
    table = POSTS.assign(parent=POSTS.post.values[::-1])
    batch = tokenizer(
        list(table.post), list(table.parent), padding=True, truncation=True, return_tensors="pt"
    )

    def served(place, **options):
        opened = transformers.AutoModelForSequenceClassification.from_pretrained(place, **options)
        return opened(**batch).logits[:, 0].sigmoid().detach()

    pairs = list(zip(table.post, table.parent, strict=True))
    at_home = served(folder, dtype="float32")
    np.testing.assert_allclose(fairhead.load(bundle).predict(pairs).score, at_home, atol=1e-5)
    result = fairhead.finetune(table, **POSTS_JOB, backbone={"model": bundle})
    fair = download(result.model)
    assert changed(folder, fair) == {"classifier.weight", "classifier.bias"}
    np.testing.assert_allclose(served(fair), result.predictions["score"], atol=2e-4)


def test_a_new_task_and_a_shorter_length_reach_the_download(trips, download):
    table = POSTS.assign(kind=np.arange(len(POSTS)) % 3)
    backbone = {"model": trips["distilbert"].bundle, "text_column": "post", "max_length": 8}
    job = {"label": "kind", "sensitive": ["topic"], "method": QUICK_FDR}
    result = fairhead.finetune(table, **job, backbone=backbone | {"new_task": True})
    classify = transformers.pipeline("text-classification", str(download(result.model)))
    labels = [int(each["label"]) for each in classify(list(POSTS.post), truncation=True)]
    assert labels == result.predictions["prediction"].to_pylist()


def test_an_audit_names_the_column_of_an_uploaded_model(trips):
    trip, audit = (
        trips["distilbert"],
        {"label": "verdict", "positive": "toxic", "sensitive": ["topic"]},
    )
    with pytest.raises(fairhead.InputError, match=r"lacks: 'text'.*`text_column`"):
        fairhead.audit(POSTS, **audit, model=trip.bundle)
    report = fairhead.audit(POSTS, **audit, model=trip.bundle, text_column="post")
    right = (trip.at_home[:, 1] > 0.5) == (POSTS.verdict == "toxic")
    assert metric(report, "accuracy") == pytest.approx(right.mean())
    assert report["truncation"]["truncated_rows"] == 1


def edit(name, **settings):
    def change(folder):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | settings))

    return change


def remove(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


def as_pickle(folder):
    torch.save(weights_in(folder), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def edit_weights(change):
    def write(folder):
        (folder / "model.safetensors").write_bytes(
            safetensors.torch.save(change(weights_in(folder)))
        )

    return write


def without_tensor(key):
    return edit_weights(lambda weights: {k: v for k, v in weights.items() if k != key})


def with_tensor(key, tensor):
    return edit_weights(lambda weights: weights | {key: tensor})


def as_subclass(folder):
    edit("config.json", architectures=["OursForSequenceClassification"])(folder)
    with_tensor("more.weight", torch.eye(24))(folder)


@edit_weights
def tied_under_other_names(weights):
    shared = weights.pop("model.shared.weight")
    return weights | {
        f"model.{s}.embed_tokens.weight": shared.clone() for s in ("encoder", "decoder")
    }


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("bert", with_tensor("bert.embeddings.position_ids", torch.arange(64)[None])),
        ("bert", edit("config.json", output_attentions=True)),
        ("gpt2", with_tensor("transformer.h.0.attn.bias", torch.ones(64, 64, dtype=torch.uint8))),
        ("bart", tied_under_other_names),
    ],
)
def test_odd_folders_and_texts_score_as_at_home_before_and_after_training(
    tmp_path, bring, download, name, change
):
    texts = ["abcd", "</s>", "awful<|endoftext|>", " " * 9000 + "hate", "x" * 9000 + " the worst"]
    change(folder := save(tmp_path / "ours", *classifier(name)))
    model = fairhead.load(bring(folder))

    def compare(place):
        classes = transformers.AutoModelForSequenceClassification
        opened = classes.from_pretrained(place, use_kernels=False)
        at_home = scores_at_home(opened, transformers.AutoTokenizer.from_pretrained(place), texts)
        np.testing.assert_allclose(model.predict(texts).class_scores, at_home, atol=1e-5)

    compare(folder)
    for parameter in model.backbone.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    compare(download(model))


def test_classes_cannot_contradict_the_names_that_the_download_keeps(tmp_path, bring):
    folder = save(tmp_path / "ours", *classifier("bert"))
    for classes in (["toxic", "fine"], ["Toxic", "harmless"]):
        with pytest.raises(fairhead.InputError, match="another order"):
            bring(folder, classes=classes)
    assert fairhead.load(bring(folder, classes=["ok", "toxic"])).classes == ["ok", "toxic"]


@pytest.mark.parametrize(
    ("damage", "code", "words"),
    [
        (as_pickle, "pickle_refused", "never opens a pickle, and never runs remote code"),
        (edit("config.json", auto_map={"AutoModel": "a.B"}), "remote_code_refused", "never runs"),
        (edit("tokenizer_config.json", auto_map=["a.B", None]), "remote_code_refused", "auto_map"),
        (edit("config.json", attn_implementation="a/kernel"), "remote_code_refused", "attn"),
        (edit("config.json", model_type="unheard"), "unsupported_model", "unheard"),
        (edit("config.json", architectures=["BertModel"]), "unsupported_model", "no classifier"),
        (
            edit("config.json", problem_type="multi_label_classification"),
            "unsupported_model",
            "no one class",
        ),
        (edit("config.json", quantization_config={"bits": 4}), "unsupported_model", "quantized"),
        (edit("config.json", num_hidden_layers=3), "weights_mismatch", "layer.2"),
        (edit("config.json", intermediate_size=64), "weights_mismatch", "shapes differ"),
        (edit("config.json", vocab_size=10**9), "weights_mismatch", "far more weights"),
        (without_tensor("classifier.weight"), "weights_mismatch", "classifier.weight"),
        (without_tensor("bert.pooler.dense.weight"), "weights_mismatch", "pooler"),
        (as_subclass, "unsupported_model", "no place for its weights 'more.weight'"),
        (lambda f: (f / "adapter_config.json").write_text("{}"), "unsupported_model", "adapter"),
        (remove("tokenizer.json"), "unsupported_model", "no tokenizer"),
        (remove("config.json"), "unsupported_model", "no config.json"),
        (lambda f: (f / "config.json").write_text("{"), "invalid_model", "config.json is damaged"),
        (lambda f: (f / "model.safetensors").write_text("cut"), "unsupported_model", "the weights"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(
    tmp_path, bring, damage, code, words
):
    damage(folder := save(tmp_path / "ours", *classifier("bert")))
    with pytest.raises(fairhead.InputError, match=words) as refusal:
        bring(folder)
    assert refusal.value.code == code


def test_a_tokenizers_settings_cannot_name_a_file_outside_the_folder(tmp_path, bring):
    (tmp_path / "secret.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhunter2\n")
    folder = save(tmp_path / "ours", *classifier("bert"))
    paths = dict.fromkeys(("vocab", "vocab_file", "tokenizer_file"), str(tmp_path / "secret.txt"))
    edit("tokenizer_config.json", **paths)(folder)
    tokenizer = fairhead.load(bring(folder)).manifest.encoder["tokenizer"]
    assert "kitten" in tokenizer
    assert "hunter2" not in tokenizer


def test_a_zip_is_told_from_a_bundle_and_from_a_pickle(tmp_path):
    zipped(save(tmp_path / "ours", *classifier("bert")))
    with pytest.raises(fairhead.InputError, match="Set library to transformers"):
        import_model(tmp_path / "ours.zip", None, tmp_path / "bundle")
    torch.save({}, tmp_path / "model.pt")
    with pytest.raises(fairhead.InputError, match="is a pickle"):
        import_model(
            tmp_path / "model.pt",
            TransformerDescription(library="transformers"),
            tmp_path / "bundle",
        )
