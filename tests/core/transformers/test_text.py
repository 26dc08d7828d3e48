"""Jobs on published models. Tiny ones come from an operator's folder, and one is real."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import fairhead
from fairhead.backbones.transformers.families import PREFIX
from fairhead.common.limits import Limits
from fairhead.data.dataset import Dataset, dataset_from_table, read_dataset
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.checkpoints import MINILM, ODD_TEXTS, POSTS_JOB, classifier, posts, save, scores_at_home
from tests.core.made_up import QUICK_FDR, metric, same_weights, warning_codes, write_pictures

POSTS = posts()
POOLINGS = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    for name in ("bert", "distilbert", "roberta", "gpt2", "vit"):
        model, reader = classifier(name)
        save(folder / name, model.base_model, reader)
    layers = [modules.Pooling(24, POOLINGS), modules.Dense(144, 32), modules.Normalize()]
    encoder = modules.Transformer(str(folder / "bert"), model_kwargs={"use_kernels": False})
    prompt = {"prompts": {"judge": "today "}, "default_prompt_name": "judge"}
    whole = SentenceTransformer(modules=[encoder, *layers], **prompt)
    whole.save(str(folder / "sentences"), create_model_card=False)
    return folder


@pytest.fixture
def run(published, tmp_path):
    def run(name, data=POSTS, cache="cache", on_progress=None, backbone=(), **fields):
        backbone = {"name": PREFIX + name, "text_column": "post", **dict(backbone)}
        spec = parse_spec(POSTS_JOB | {"dataset": "data", "backbone": backbone} | fields)
        dataset = data if isinstance(data, Dataset) else dataset_from_table(data, tmp_path)
        sources = Sources({"data": dataset}, limits=Limits(pretrained_folder=published))
        return run_job(spec, sources, cache=tmp_path / cache, on_progress=on_progress)

    return run


def encoded(folder, texts):
    encoder = SentenceTransformer(str(folder), model_kwargs={"use_kernels": False})
    return encoder.encode(list(texts), convert_to_tensor=True)


def test_real_minilm_pools_as_it_was_trained_and_goes_back_to_its_library(real_data, download):
    table = pd.read_parquet(real_data("hatexplain.parquet")).sample(200, random_state=0)
    table["text"] = [*ODD_TEXTS, *table.text.str[:80][len(ODD_TEXTS) :]]
    backbone = {"name": PREFIX + MINILM, "text_column": "text"}
    result = fairhead.finetune(
        table, label="toxic", sensitive=["about_identity"], backbone=backbone
    )
    model, provenance, texts = result.model, result.report["provenance"], table.text[:30]

    (batch,) = model.preprocessor.batches(texts, [])
    np.testing.assert_allclose(model.backbone.embed(batch), encoded(MINILM, texts), atol=1e-5)
    served = encoded(download(model), texts).softmax(1)[:, model.classes.index("yes")]
    np.testing.assert_allclose(served, result.predictions["score"][:30], atol=1e-4)
    assert provenance["spec"]["backbone"]["max_length"] == 256
    assert len(provenance["hub_revision"]) == 40


def test_every_pooling_with_a_prompt_and_a_trained_dense_layer(run, published, download):
    frozen = run("sentences").model
    (batch,) = frozen.preprocessor.batches(POSTS.post, [])
    at_home = encoded(published / "sentences", POSTS.post)
    np.testing.assert_allclose(frozen.backbone.embed(batch), at_home, atol=1e-5)

    tuned = run("sentences", backbone={"epochs": 1, "learning_rate": 1e-3, "max_length": 12})
    assert not same_weights(frozen, tuned.model)
    served = encoded(download(tuned.model), POSTS.post).softmax(1)[:, 1]
    np.testing.assert_allclose(served, tuned.predictions["score"], atol=1e-4)


def test_a_sentence_encoder_on_t5_needs_no_decoder_and_reads_pairs(run, published, download):
    tokenizer, sizes = classifier("roberta")[1], {"d_kv": 8, "d_ff": 8, "num_layers": 1}
    config = transformers.T5Config(vocab_size=len(tokenizer), d_model=24, **sizes)
    folder = save(published / "t5", transformers.T5EncoderModel(config), tokenizer)
    encoder = modules.Transformer(str(folder), model_kwargs={"use_kernels": False})
    whole = SentenceTransformer(modules=[encoder, modules.Pooling(24)])
    whole.save(str(folder), create_model_card=False)
    table = POSTS.assign(parent=POSTS.post.values[::-1])
    result = run("t5", table, backbone={"text_column": ["post", "parent"]})
    served = encoded(download(result.model), zip(table.post, table.parent, strict=True))
    np.testing.assert_allclose(served.softmax(1)[:, 1], result.predictions["score"], atol=1e-4)


@pytest.mark.parametrize("name", ["distilbert", "roberta", "gpt2"])
def test_a_plain_encoder_comes_back_as_a_classifier(run, download, name):
    result = run(name, backbone={"epochs": 1})
    fair, classes = download(result.model), transformers.AutoModelForSequenceClassification
    model, outcome = classes.from_pretrained(fair, use_kernels=False, output_loading_info=True)
    assert not any(outcome.values())
    assert model.config.id2label == {0: "fine", 1: "toxic"}
    served = scores_at_home(
        model, transformers.AutoTokenizer.from_pretrained(fair), POSTS.post[1:50]
    )
    np.testing.assert_allclose(served[:, 1], result.predictions["score"][1:50], atol=1e-4)


def test_an_image_encoder_comes_back_as_a_classifier(run, download, tmp_path):
    write_pictures(tmp_path / "pictures.zip")
    job = {"label": "bright", "positive": 1, "sensitive": ["tint"]}
    job |= {"method": {"name": "surgical", "block": "block_2"}, "backbone": {"text_column": None}}
    result = run("vit", read_dataset(tmp_path / "pictures.zip", tmp_path), **job)
    assert metric(result.report, "accuracy") == 1
    image = Image.effect_mandelbrot((50, 41), (-2, -1, 1, 1), 30)
    served = transformers.pipeline("image-classification", str(download(result.model)))(image)
    ours = result.model.predict(image).score[0]
    assert {each["label"]: each["score"] for each in served}["1"] == pytest.approx(ours, abs=1e-5)


@pytest.mark.parametrize(
    ("method", "moved"),
    [
        ({"name": "surgical", "block": "block_2"}, {"1"}),
        ({"name": "surgical", "block": "input_layer"}, {"embeddings"}),
        ({"name": "surgical"}, {"embeddings", "0", "1"}),
        ({"name": "full_ft_reg"}, {"embeddings", "0", "1"}),
    ],
)
def test_methods_that_train_the_network_do_so_gently(run, method, moved):
    before, result = run("distilbert").model.backbone.state_dict(), run("distilbert", method=method)
    after = result.model.backbone.state_dict()
    keys = [
        key.replace("transformer.layer.", "") for key in before if not before[key].equal(after[key])
    ]
    assert {key.split(".")[2] for key in keys} == moved
    assert result.report["provenance"]["spec"]["method"]["learning_rate"] == 3e-5
    scores = result.model.predict(POSTS).score
    np.testing.assert_allclose(scores, result.predictions["score"], atol=1e-4)


def test_the_last_layer_methods_are_compared_on_text(run):
    methods = ["auto", QUICK_FDR, "last_ft", {"name": "full_ft_reg", "learning_rate": 1e-3}]
    compare = {"methods": methods, "seeds": 1}
    report = run("sentences", kind="compare", method="auto", compare=compare).report
    assert all(each["test"]["balanced_accuracy"]["mean"] > 0.55 for each in report["comparison"])
    assert report["provenance"]["spec"]["compare"]["methods"][3]["learning_rate"] == 1e-3


def test_a_stopped_job_resumes_and_a_second_one_runs_no_network(run, monkeypatch):
    backbone, epochs = {"epochs": 2, "patience": 0}, []

    def stop_once(progress):
        epochs.extend(filter(None, [progress.figures.get("epoch")]))
        if progress.figures.get("epoch") == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("bert", backbone=backbone, on_progress=stop_once)
    resumed = run("bert", backbone=backbone, on_progress=stop_once).model
    assert epochs == [1, 2]
    assert same_weights(resumed, run("bert", backbone=backbone, cache="other").model)

    monkeypatch.setattr(type(resumed.backbone), "forward", None)
    assert same_weights(resumed, run("bert", POSTS.assign(more=1), backbone=backbone).model)


def test_truncated_rows_are_counted_by_group(run, published, tmp_path):
    table = POSTS.assign(parent=np.where(POSTS.topic == "cats", "so very <b>", ""))
    result = run("bert", table, backbone={"text_column": ["post", "parent"], "max_length": 14})
    tokenizer = transformers.AutoTokenizer.from_pretrained(published / "bert")
    lengths = [len(ids) for ids in tokenizer(list(table.post), list(table.parent))["input_ids"]]
    expected = pd.Series(np.array(lengths) > 14).groupby(table.topic).agg(["size", "sum"])
    section = result.report["truncation"]
    found = {g["key"]["topic"]: [g["rows"], g["truncated_rows"]] for g in section["groups"]}
    assert found == expected.T.to_dict("list")
    assert 0 < found["dogs"][1] < found["cats"][1]
    assert "truncated_text" in warning_codes(result.report)
    result.save_report(tmp_path / "report.html")
    assert "Texts that were cut short" in (tmp_path / "report.html").read_text()


def test_identical_texts_stay_in_one_part(run):
    table = pd.concat([POSTS, POSTS.assign(post=POSTS.post.str.upper() + " ", topic="dogs")])
    parts = run("bert", table).predictions["split"].to_numpy().reshape(2, -1)
    assert (parts[0] == parts[1]).all()
    assert len(set(parts[0])) == 3


def test_every_file_format_gives_each_text_as_written(run, tmp_path):
    model = run("roberta").model
    with pytest.warns(fairhead.InputWarning, match="only 62 tokens"):
        expected = model.predict(list(POSTS.post)).score
    assert expected[2] != model.predict(ODD_TEXTS[2].strip()).score[0]
    POSTS.to_csv(tmp_path / "posts.csv", index=False, encoding="utf-8-sig")
    POSTS.to_json(tmp_path / "posts.jsonl", orient="records", lines=True)
    POSTS.astype("category").to_parquet(tmp_path / "posts.parquet")
    for path in tmp_path.glob("posts.*"):
        scores = run("roberta", read_dataset(path, tmp_path / path.suffix)).predictions["score"]
        np.testing.assert_allclose(scores, expected, atol=1e-5, err_msg=path.name)
        np.testing.assert_allclose(model.predict(path).score, expected, atol=1e-5)
    assert json.loads(model.manifest.model_dump_json())["encoder"]["columns"] == ["post"]
    assert len(model.predict([]).score) == 0
    assert model.predict([None, torch.nan]).score == pytest.approx([expected[0]] * 2, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "backbone", "words"),
    [
        ("bert", {"text_column": None}, "does not say which column"),
        ("bert", {"text_column": "posts"}, "Did you mean 'post'"),
        ("bert", {"text_column": "verdict"}, "keeps it from the model"),
        ("bert", {"text_column": "number"}, "no text"),
        ("bert", {"image_size": 32}, "no setting 'image_size'"),
        ("roberta", {"max_length": 63}, "at most 62 tokens"),
        ("vit", {}, "no tokenizer"),
        ("absent", {}, "runs without the hub"),
        ("", {"name": "mlp"}, "It goes with a table and a text model"),
    ],
)
def test_a_spec_that_cannot_work_names_the_cause(run, name, backbone, words):
    with pytest.raises(fairhead.InputError, match=words):
        run(name, POSTS.assign(number=range(len(POSTS))), backbone=backbone)


def test_a_table_of_prose_gets_a_hint():
    with pytest.raises(fairhead.InputError, match=r'"transformers/.*"text_column"') as refusal:
        fairhead.finetune(POSTS, **POSTS_JOB)
    assert refusal.value.code == "no_features"
