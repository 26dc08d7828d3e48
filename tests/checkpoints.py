"""Tiny random transformers, saved as their users save them, and made-up posts to give them."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import pre_tokenizers

from tests.core.made_up import QUICK_FDR

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RUDE, KIND = ["awful", "stupid", "hate", "worst"], ["lovely", "thanks", "great", "enjoy"]
TOPICS = {"cats": ["cats", "kitten", "purr"], "dogs": ["dogs", "puppy", "bark"]}
FILLERS = ["the", "a", "is", "so", "and", "really", "today", "my", "your", "this", "that", "very"]
ODD_TEXTS = [
    "",
    "?",
    "  spaces on both sides  ",
    "first line\nsecond line\n",
    "猫はかわいい, кошки 🙂",
    '=HYPERLINK("x"), <b>bold</b>',
    "NA",
    "the awful cats " * 400,
]
SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 32, "initializer_range": 0.15}
POSTS_JOB = {"label": "verdict", "positive": "toxic", "sensitive": ["topic"], "method": QUICK_FDR}
LABELS = {0: "fine", 1: "toxic"}


def posts(rows=400, seed=0):
    """Posts about cats are toxic more often, so a plain model holds the topic against them."""
    random = np.random.default_rng(seed)
    topics = random.choice(list(TOPICS), rows)
    is_toxic = random.random(rows) < np.where(topics == "cats", 0.7, 0.3)

    def post(topic, toxic):
        tone = [random.choice(RUDE if toxic == (random.random() < 0.8) else KIND) for _ in "ab"]
        words = [
            *tone,
            *random.choice(TOPICS[topic], 2),
            *random.choice(FILLERS, random.integers(9)),
        ]
        return " ".join(random.permutation(words))

    texts = [*ODD_TEXTS, *map(post, topics[len(ODD_TEXTS) :], is_toxic[len(ODD_TEXTS) :])]
    return pd.DataFrame(
        {"post": texts, "verdict": np.where(is_toxic, "toxic", "fine"), "topic": topics}
    )


def word_tokenizer(kind=transformers.BertTokenizer):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *RUDE, *KIND, *FILLERS]
    words += [word for each in TOPICS.values() for word in each]
    return kind(vocab={word: index for index, word in enumerate(words)}, model_max_length=32)


def byte_tokenizer(kind, special, **options):
    tokens = [*special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    return kind(vocab={token: index for index, token in enumerate(tokens)}, merges=[], **options)


def classifier(name, **settings):
    """A model and its tokenizer or image processor."""
    torch.manual_seed(0)
    settings = {"id2label": LABELS} | settings
    if name in ("vit", "resnet"):
        sizes = {**SIZES, "image_size": 32, "patch_size": 8}
        reader = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
        if name == "resnet":
            sizes = {"embedding_size": 8, "hidden_sizes": [16, 24], "depths": [1, 1]}
            reader = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.86)
        config = transformers.AutoConfig.for_model(name, **sizes | settings)
        return transformers.AutoModelForImageClassification.from_config(config).eval(), reader
    sizes = SIZES | {"max_position_embeddings": 64}
    if name == "distilbert":
        reader = word_tokenizer(transformers.DistilBertTokenizer)
        sizes = {
            "dim": 24,
            "n_layers": 2,
            "n_heads": 2,
            "hidden_dim": 32,
            "initializer_range": 0.15,
        }
    elif name in ("roberta", "bart"):
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        reader = byte_tokenizer(transformers.RobertaTokenizer, special, model_max_length=62)
        if name == "bart":
            sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.3}
            sizes |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "max_position_embeddings": 64}
    elif name == "gpt2":
        reader = byte_tokenizer(transformers.GPT2Tokenizer, ["<|endoftext|>"], model_max_length=64)
        sizes = {"n_embd": 24, "n_layer": 2, "n_head": 2, "n_positions": 64}
        sizes |= {"bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.15}
    else:
        reader = word_tokenizer()
    config = transformers.AutoConfig.for_model(name, vocab_size=len(reader), **sizes | settings)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval(), reader


def fine_tune(model, tokenizer, table):
    batch = tokenizer(list(table.post), padding=True, truncation=True, return_tensors="pt")
    labels = torch.tensor(table.verdict.values == "toxic").long()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(20):
        optimizer.zero_grad()
        model(**batch, labels=labels).loss.backward()
        optimizer.step()


def save(folder, model, reader, **options):
    model.save_pretrained(folder, **options)
    reader.save_pretrained(folder)
    return folder


def zipped(folder):
    """With the folder itself in the zip, and the pickle that a Trainer leaves in it."""
    (folder / "training_args.bin").write_bytes(pickle.dumps({}))
    return shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


@torch.no_grad()
def scores_at_home(model, reader, inputs):
    """[row, class], one row at a time, as `pipeline` gives them."""

    def encode(each):
        if not isinstance(each, str | tuple):
            return reader(each, return_tensors="pt")
        texts = [[each]] if isinstance(each, str) else [[text] for text in each]
        return reader(*texts, truncation=True, return_tensors="pt")

    return torch.cat([model(**encode(each)).logits.float().softmax(1) for each in inputs]).numpy()


_WITHOUT_FAIRHEAD = """
import json, sys
sys.modules["fairhead"] = None
from transformers import pipeline

answers = []
for task, folder, inputs, options in json.load(sys.stdin):
    found = pipeline(task, folder)(inputs, top_k=None, **options)
    answers.append([{each["label"]: each["score"] for each in row} for row in found])
print(json.dumps(answers))
"""


def pipelines_without_fairhead(*calls):
    """Each call is a task, a folder, its inputs and options. One process serves all of them."""
    request = json.dumps(calls, default=str)
    command = [sys.executable, "-c", _WITHOUT_FAIRHEAD]
    answers = json.loads(
        subprocess.check_output(command, input=request, text=True).splitlines()[-1]
    )
    return [pd.DataFrame(each) for each in answers]
