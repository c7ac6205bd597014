"""Pairs each config.json of a folder with the tensors that it describes."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Checkpoint, Part, Tensor
from checkpoint_doctor.core.jsontext import TextError

# The names that from_pretrained opens, with any variant and shard number.
_WEIGHTS = re.compile(
    r"(model|pytorch_model|diffusion_pytorch_model)(\.\w+)?(-\d+-of-\d+)?(\.\w+)?\.(safetensors|bin)"
)
_TOKEN_EMBEDDING = re.compile(
    r"(^|\.)(embed_tokens|wte|word_embeddings|shared|embed_in|token_embedding)\.weight$"
)
_HEADS = (".lm_head.weight", ".embed_out.weight")


class Pretrained(NamedTuple):
    """A transformers or diffusers model: the whole folder, or one component of it."""

    config: Part
    settings: dict[str, Any]
    # By their names in the model.
    tensors: dict[str, Tensor]
    # Its weight files, by their paths within the folder.
    files: dict[str, Checkpoint]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.config.name)

    @property
    def is_transformers(self) -> bool:
        return isinstance(self.settings.get("model_type"), str)

    @property
    def architecture(self) -> str:
        names = self.settings.get("architectures")
        return str(names[0]) if isinstance(names, list) and names else ""

    def embeddings(self) -> list[Tensor]:
        """Return the tables that token ids index."""
        named = (t for name, t in self.tensors.items() if _TOKEN_EMBEDDING.search(name))
        return [tensor for tensor in named if len(tensor.view.shape) == 2]

    def head(self) -> Tensor | None:
        """Return the output layer that a language model may tie to its embedding."""
        heads = [t for name, t in self.tensors.items() if f".{name}".endswith(_HEADS)]
        shapes = [embedding.view.shape for embedding in self.embeddings()]
        return heads[0] if len(heads) == 1 and heads[0].view.shape in shapes else None


def settings_of(part: Part | None) -> dict[str, Any]:
    """Return nothing for a file that is absent or broken, which is another rule's finding."""
    try:
        return part.settings() if part else {}
    except (TextError, ReadError):
        return {}


def is_readable(part: Part) -> bool:
    try:
        part.settings()
    except (TextError, ReadError):
        return False
    return True


def files_beside(checkpoint: Checkpoint, config: Part) -> dict[str, Checkpoint]:
    """Return the weight files that from_pretrained would read with a config."""
    shards, folder = checkpoint.folder.shards if checkpoint.folder else {}, config.folder
    named = ((*posixpath.split(path), path) for path in shards)
    configured = settings_of(config).get("transformers_weights")
    return {
        path: shards[path]
        for home, name, path in named
        if home == folder and (configured or _WEIGHTS.fullmatch(name))
    }


def models_in(checkpoint: Checkpoint) -> Iterator[Pretrained]:
    for part in checkpoint.bundle.parts if checkpoint.bundle else ():
        if posixpath.basename(part.name) != "config.json":
            continue
        settings, files = settings_of(part), files_beside(checkpoint, part)
        if files and ("model_type" in settings or "_class_name" in settings):
            tensors = {t.name: t for t in checkpoint.tensors if t.group == part.folder}
            yield Pretrained(part, settings, tensors, files)


def sections(settings: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield a config and those of its submodels, each with the prefix of its fields."""
    pending = [("", settings)]
    for prefix, section in pending:
        yield prefix, section
        pending += [
            (f"{prefix}{name}.", inner)
            for name, inner in section.items()
            if isinstance(inner, dict) and "model_type" in inner and "." not in name
        ]
