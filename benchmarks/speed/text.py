"""From posts to MiniLM's features."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from benchmarks.cases import Case
from benchmarks.speed.memory import peak_bytes
from benchmarks.speed.timing import Row, faster, timed
from benchmarks.through_http import MINILM, POSTS, TOXIC
from fairhead.common.arrays import Floats

REPOSITORY = MINILM["name"].removeprefix("transformers/")
ROWS, ROUNDS = 4000, 2


@torch.inference_mode()
def plain_features(texts: list[str]) -> Floats:
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    model, pieces = AutoModel.from_pretrained(REPOSITORY, use_kernels=False), []
    for start in range(0, len(texts), 32):
        some = texts[start : start + 32]
        batch = tokenizer(some, padding=True, truncation=True, max_length=256, return_tensors="pt")
        mask = batch["attention_mask"][..., None]
        pieces.append((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))
    return torch.nn.functional.normalize(torch.cat(pieces)).numpy()


def library_features(texts: list[str]) -> Floats:
    return SentenceTransformer(REPOSITORY, model_kwargs={"use_kernels": False}).encode(texts)


def own_features(case: Case) -> Floats:
    with TemporaryDirectory() as cache:
        return np.array(case.context(Path(cache)).features)


def case_of(posts: pd.DataFrame, path: Path) -> Case:
    posts.to_parquet(path)
    return Case(path, TOXIC)


def speed(posts: pd.DataFrame, folder: Path) -> Iterator[Row]:
    """Each side loads its model within its time, and counts its best round."""
    case, texts = case_of(posts[:ROWS], folder / "posts.parquet"), list(posts.text[:ROWS])
    library_features(texts[:2])  # No side pays for the download.
    ways = (
        lambda: own_features(case),
        lambda: plain_features(texts),
        lambda: library_features(texts),
    )
    rounds = [[timed(way) for way in ways] for _ in range(ROUNDS)]
    ours, plain, library = np.min([[taken for taken, _ in each] for each in rounds], axis=0)
    for _, features in rounds[0][1:]:
        np.testing.assert_allclose(rounds[0][0][1], features, atol=1e-5)
    yield faster(f"{ROWS:,} posts to features, against a plain loop", plain, ours, 2)
    yield faster("The same, against sentence-transformers", library, ours, 1)


def memory(posts: pd.DataFrame, folder: Path) -> Row:
    """Long texts that are cut short: holding them would show, and running them is quick."""
    peaks, sizes = [], (20_000, 60_000)
    for rows in sizes:
        many = posts.sample(rows, replace=True, random_state=0, ignore_index=True)
        many["text"] = many.index.astype(str) + " " + (many.text + " ").str.repeat(60)
        case = case_of(many, folder / f"{rows}.parquet").but(backbone=MINILM | {"max_length": 8})
        peaks.append(peak_bytes(case.context, folder / f"cache-{rows}", "RssAnon"))
    growth, features = np.diff(peaks)[0] / np.diff(sizes)[0], 4 * 384
    length = many.text.str.len().mean()
    work = f"Memory, from {sizes[0]:,} to {sizes[1]:,} texts of {length:,.0f} characters"
    result = f"{growth:,.0f} bytes more for each row"
    return Row(
        work,
        *(f"{each / 1e9:.2f} GB" for each in peaks),
        result,
        f"{features:,}, its features",
        growth <= features,
    )


def measure() -> Iterator[Row]:
    posts = pd.read_parquet(POSTS)
    with TemporaryDirectory() as folder:
        yield from speed(posts, Path(folder))
        yield memory(posts, Path(folder))
