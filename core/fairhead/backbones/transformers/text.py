"""Text models: sequence classifiers, plain encoders and sentence encoders."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tokenizers import Tokenizer, normalizers
from torch import Tensor
from transformers import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    MODEL_MAPPING,
    AutoModel,
    AutoTokenizer,
)

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.base import ExportRequest
from fairhead.backbones.transformers import sentence
from fairhead.backbones.transformers.base import NO_TOKEN, TransformerBackbone, save_weights
from fairhead.backbones.transformers.folder import (
    CONFIG,
    TOKENIZER_CONFIG,
    VOCABULARIES,
    WEIGHTS_FILE,
    Folder,
    unsupported,
)
from fairhead.backbones.transformers.hub import fetch
from fairhead.backbones.transformers.loading import build, read_config, using_library
from fairhead.backbones.transformers.tokenization import Tokenization
from fairhead.common.errors import InputError
from fairhead.heads.linear import Head, to_outputs

if TYPE_CHECKING:
    from collections.abc import Callable

    from fairhead.backbones.settings import BackboneSpec
    from fairhead.common.arrays import Floats, Ints
    from fairhead.common.errors import Notice
    from fairhead.common.limits import Limits
    from fairhead.common.onnx_graph import Graph

_TOKENS_A_PASS = {"cpu": 1536, "cuda": 32_768}
_MOST_PADDED = 1.5
"""How much longer than its shortest text a padded pass may be."""
_USUAL_LENGTH, _NO_LIMIT = 512, 10**6
_PROBES = ["A  first Text,\nin two lines. ", "Ünïcödé 文字 слово 🙂", "word " * 40]


class TextTransformer(TransformerBackbone):
    """Takes [row, 3, token]: token ids, token types and the mask, with padding on the right."""

    free_axes = (0, 2)
    pooling: sentence.SentenceLayers | None

    @classmethod
    def expected_inputs(
        cls, settings: BackboneSpec, limits: Limits
    ) -> tuple[Architecture, dict[str, Any] | None]:
        published = fetch(str(settings.name), settings.revision, limits.pretrained_folder)
        architecture = Architecture(str(settings.name), revision=published.revision)
        return architecture, read_tokenization(published.folder).to_json()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        config, tokenizer = read_config(self.folder), _read_tokenizer(self.folder)
        config.use_cache, self.pooling = False, None
        self._takes_types = "token_type_ids" in tokenizer.model_input_names
        self._sample = tokenizer("A made-up text")["input_ids"]
        text_config = config.get_text_config()
        if getattr(text_config, "pad_token_id", None) is None:
            # A decoder reads the last token that has another id than this. A classifier that names
            # none was trained to read the very last, even if that is its tokenizer's padding.
            ids = (tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
            own = next(each for each in ids if each is not None)
            is_trained = self.folder.ends_in("SequenceClassification")
            text_config.pad_token_id = NO_TOKEN if is_trained else own
        self._pad_id = text_config.pad_token_id
        if sentence.is_sentence_encoder(self.folder):
            self.model, self.lacking = build(_encoder_classes(config), config, weights)
            self.require_encoder()
            with using_library("build this sentence encoder"):
                self.pooling = sentence.SentenceLayers(self.folder)
        else:
            self.load_classifier(MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, config, weights)
        with using_library("run the model"), torch.no_grad():
            embeddings = self.model.get_input_embeddings()
            if self._pad_id == NO_TOKEN:
                embeddings.register_forward_pre_hook(lambda _, inputs: inputs[0].clamp(min=0))
            if len(tokenizer) > embeddings.weight.shape[0]:
                raise unsupported(
                    "The tokenizer has more tokens than the model has embeddings.",
                    "Save the tokenizer that the model was trained with.",
                )
            batch = self.sample_inputs(1)
            alone, padded = self.encode(batch), self.encode(torch.nn.functional.pad(batch, (0, 5)))
        self.width = alone.shape[1]
        self._ignores_padding = torch.allclose(alone, padded, rtol=1e-3, atol=1e-4)

    @property
    def _reads_end_token(self) -> bool:
        """As BART and T5 do. They need as many in each text of a pass, but a text may add some."""
        return self.pooling is None and bool(self.model.config.is_encoder_decoder)

    def sample_inputs(self, count: int) -> Tensor:
        ids = torch.tensor(self._sample, dtype=torch.int32)
        return torch.stack([ids, torch.zeros_like(ids), torch.ones_like(ids)]).repeat(count, 1, 1)

    def encode(self, batch: Tensor) -> Tensor:
        ids, types, mask = batch.long().unbind(dim=1)
        inputs = {"input_ids": ids.masked_fill(mask == 0, self._pad_id), "attention_mask": mask}
        outputs = self.model(**inputs, **({"token_type_ids": types} if self._takes_types else {}))
        features: Tensor = (
            outputs.logits
            if self.pooling is None
            else self.pooling(outputs.last_hidden_state, mask)
        )
        return features

    def forward(self, batch: Tensor) -> Tensor:
        """Runs texts of like length together, since padding would be half of the work."""
        if torch.compiler.is_exporting():
            return self.encode(batch)
        lengths = batch[:, 2].sum(dim=1).numpy(force=True)
        kinds = np.zeros_like(lengths)
        if self._reads_end_token:
            is_end = (batch[:, 0] == self.model.config.eos_token_id) & (batch[:, 2] == 1)
            kinds = is_end.sum(dim=1).numpy(force=True)
        order = np.lexsort((lengths, kinds))
        # Where a pass is costly to start, a little padding is cheaper than more passes.
        pads = self._ignores_padding and (batch.is_cuda or torch.is_grad_enabled())
        budget = _TOKENS_A_PASS.get(batch.device.type, _TOKENS_A_PASS["cpu"])
        passes = _passes(lengths[order], kinds[order], _MOST_PADDED if pads else 1, budget)
        batch = batch[order]
        features = torch.cat([self.encode(batch[rows, :, :length]) for rows, length in passes])
        return features[np.argsort(order)]

    def add_to_graph(self, graph: Graph, inputs: str) -> str:
        if not self._ignores_padding or self._reads_end_token:
            raise InputError(
                "export_unsupported",
                "This model's scores depend on the other texts of a batch, so ONNX would not give "
                "the job's.",
                field="format",
                hint="Export it as native.",
            )
        return super().add_to_graph(graph, inputs)

    def to_files(self, head: Head) -> Mapping[str, bytes]:
        if self.pooling is not None:
            self.folder = Folder({**self.folder.files, **self.pooling.files()})
        return super().to_files(head)

    def storable_head(
        self, head: Head, origin: Origin | None, sample: Callable[[], Floats]
    ) -> tuple[Head, list[Notice]]:
        return super().storable_head(head, origin, sample) if self.pooling is None else (head, [])

    def native_files(self, request: ExportRequest) -> dict[str, bytes]:
        """The files also say where the job cut long texts."""
        length = json.loads(request.metadata["max_length"])
        if self.pooling is None:
            folder = Folder(super().native_files(request))
        else:
            files = {**self.folder.files, **self.pooling.files()}
            files |= self.pooling.files_of_head(to_outputs(request.head, request.outputs))
            files[WEIGHTS_FILE] = save_weights(self.body(), request)
            folder = Folder(files).edited(sentence.SETTINGS, {"max_seq_length": length})
            folder = folder.edited(CONFIG, self.in_float32())
        return dict(folder.edited(TOKENIZER_CONFIG, {"model_max_length": length}).files)


def _encoder_classes(config: Any) -> Any:
    """A sentence encoder that is built on T5 has left out its decoder."""
    classes = MODEL_FOR_TEXT_ENCODING_MAPPING
    return classes if type(config) in classes and "t5" in config.model_type else MODEL_MAPPING


def _passes(lengths: Ints, kinds: Ints, stretch: float, budget: int) -> Iterator[tuple[slice, int]]:
    """Cuts each kind's rising lengths into even runs of about `budget` tokens, with the longest."""
    start = 0
    while start < len(lengths):
        alike = lengths[start : np.searchsorted(kinds, kinds[start], side="right")]
        end = start + int(np.searchsorted(alike, lengths[start] * stretch, side="right"))
        count = min(end - start, -(-(end - start) * int(lengths[end - 1]) // budget))
        for run in np.array_split(np.arange(start, end), count):
            yield slice(run[0], run[-1] + 1), int(lengths[run[-1]])
        start = end


def _read_tokenizer(folder: Folder) -> Any:
    # Without a vocabulary, the library would make a tokenizer that knows no word.
    if not folder.files.keys() & VOCABULARIES:
        raise unsupported(
            "The model comes with no tokenizer, so it cannot read text.",
            "Name a text model. In your own folder, call the tokenizer's `save_pretrained` too.",
        )
    with using_library("read the tokenizer"), folder.on_disk() as place:
        return AutoTokenizer.from_pretrained(place, trust_remote_code=False)


def read_tokenization(folder: Folder) -> Tokenization:
    """The model's own tokenizer, in a form that runs without torch or the model's files."""
    tokenizer, config = _read_tokenizer(folder), read_config(folder)
    unusual = unsupported(
        f"{type(tokenizer).__name__} does work in Python that a bundle cannot hold.",
        "Upload this model's embeddings as a dataset.",
    )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise unusual
    is_sentence = sentence.is_sentence_encoder(folder)
    settings = folder.json(sentence.SETTINGS) if is_sentence else {}
    most, own = _positions(config), settings.get("max_seq_length") or tokenizer.model_max_length
    if settings.get("do_lower_case"):
        steps = [normalizers.Lowercase(), tokenizer.backend_tokenizer.normalizer]
        tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(list(filter(None, steps)))
    # A call leaves its settings in the tokenizer, so it is copied first.
    rules = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    rules.no_padding()
    rules.no_truncation()
    probes = [*_PROBES, *tokenizer.all_special_tokens]
    if [rules.encode(text).ids for text in probes] != tokenizer(probes)["input_ids"]:
        raise unusual
    return Tokenization(
        rules.to_str(),
        max_length=int(min(own if own < _NO_LIMIT else _USUAL_LENGTH, most)),
        most_tokens=most,
        cuts_left=tokenizer.truncation_side == "left",
        takes_types="token_type_ids" in tokenizer.model_input_names,
        prompt=sentence.default_prompt(folder) if is_sentence else "",
        blank_id=tokenizer.eos_token_id or tokenizer.pad_token_id or 0,
    )


def _positions(config: Any) -> int:
    """How many tokens the model takes. RoBERTa numbers its positions from the padding id up."""
    with using_library("build the model"), torch.device("meta"):
        model = AutoModel.from_config(config, trust_remote_code=False)
    most = getattr(config.get_text_config(), "max_position_embeddings", 0)
    for name, table in model.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return int(most - table.padding_idx - 1)
    return most if most > 0 else _NO_LIMIT
