"""A toy modality: the letters of a column called `word`, under a model that is no network."""

import string
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from fairhead import InputError
from fairhead.backbones.architecture import Architecture
from fairhead.backbones.base import WEIGHTS, Backbone
from fairhead.backbones.family import Family
from fairhead.data.hashing import hash_text
from fairhead.heads.linear import Head
from fairhead.modalities.base import Feature, Modality, Preprocessor
from fairhead.training.inputs import Inputs


def count_letters(words):
    return np.array([[word.count(each) for each in string.ascii_lowercase] for word in words])


@dataclass
class LetterCounts(Preprocessor):
    architecture: Architecture
    features = (Feature("word", "letters"),)

    def check(self, rows, field):
        rows.require("word", field)

    def inputs(self, job):
        counts = count_letters(job.rows.table(["word"])["word"].to_pylist())
        return Inputs(counts.__getitem__, len(counts), job.rows.digest)

    def fingerprints(self, rows):
        return hash_text(rows.table(["word"])["word"].combine_chunks())

    def batches(self, data, warnings):
        yield count_letters(data)

    def add_to_graph(self, graph):
        return graph.input("counts", np.float32, ["batch", 26])


@dataclass
class Centred(Backbone):
    """Subtracts each letter's mean count in the training rows."""

    architecture: Architecture
    mean: np.ndarray
    width = 26

    @classmethod
    def pretrain(cls, job, stored, progress):
        counts = job.trainer.inputs.read(job.population.rows_in(0))
        return stored or cls(job.architecture, counts.mean(axis=0, dtype=np.float32)), []

    def embed(self, batch):
        return batch.astype(np.float32) - self.mean

    def embed_all(self, trainer, progress):
        return self.embed(trainer.inputs.read(np.arange(trainer.inputs.count)))

    def to_files(self, head):
        return {WEIGHTS: safetensors.numpy.save({"mean": self.mean, **vars(head)})}

    @classmethod
    def from_files(cls, architecture, read):
        arrays = safetensors.numpy.load(read(WEIGHTS))
        return cls(architecture, arrays.pop("mean")), Head(**arrays)

    def add_to_graph(self, graph, inputs):
        return graph.node("Sub", inputs, self.mean)

    def export(self, request):
        raise InputError("export_unsupported", "This model has no format of its own.")

    def check_uploaded(self, head, origin):
        pass


class Letters(Modality):
    name = "letters"
    dataset_kind = "table"
    noun = "words"
    task = "text-classification"
    families = (Family("letters", f"{__name__}:Centred", {}, has_gradients=False),)
    default_backbone = "letters"

    def choose_features(self, spec, rows, seen):
        rows.require("word", "dataset")
        return LetterCounts.features, []

    def fit(self, spec, features, job):
        return LetterCounts(Architecture("letters"))

    def restore(self, architecture, encoder, formats):
        return LetterCounts(architecture)

    def check_stored(self, architecture, encoder, limits):
        yield "encoder", encoder is None
