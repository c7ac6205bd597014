"""Describes a model or a checkpoint as a manifest."""

import os
import re
from contextlib import ExitStack
from dataclasses import replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.options import ModelArguments, model_spec
from checkpoint_doctor.core.defects import Remedy
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.jsontext import decode_text
from checkpoint_doctor.core.model import Described
from checkpoint_doctor.diagnosis.arguments import index_for
from checkpoint_doctor.diagnosis.as_model import as_model, with_hashes
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.locate import locate_existing, path_text
from checkpoint_doctor.files.side_output import refuse_inputs
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.matching.fit import fit_weights
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.model.manifest import manifest_text
from checkpoint_doctor.model.opening import open_model


def make_manifest(
    path: str | None = None,
    *,
    model: str | None = None,
    model_args: ModelArguments = None,
    model_timeout: float | None = None,
    python: str | None = None,
    trust_remote_code: bool = False,
    key: str | None = None,
    hashes: bool = False,
) -> tuple[str, int, tuple[str, ...]]:
    """Return the text, its tensor count and notes. Given both, the model gets the file's hashes."""
    spec = model_spec(model, model_args, trust_remote_code, model_timeout, python)
    if path is None and (spec is None or hashes):
        raise DoctorError(
            "--hashes needs a checkpoint, since a fresh model's values are random."
            if spec
            else "Give a checkpoint, --model, or both."
        )
    with ExitStack() as stack:
        built = stack.enter_context(open_model(spec)) if spec else None
        checkpoint = None
        if path is not None:
            checkpoint = open_checkpoint(stack.enter_context(locate_existing(path)))
        wanted = index_for(built, checkpoint, key) if built else None
        notes = wanted.notes if wanted else ()
        # A manifest runs no loader, so it lists the tensors as files have them.
        if wanted is not None and wanted.saved_as is not None:
            wanted = replace(wanted, tensors=wanted.saved_as)
        if checkpoint is None:
            assert wanted is not None
            return manifest_text(wanted, "model"), len(wanted.tensors), notes
        for defect in checkpoint.defects:
            if defect.remedy is not Remedy.REWRITE:
                raise DoctorError(f"{checkpoint.path}: {defect.text} {defect.hint}")
        weights = locate_weights(checkpoint, key, wanted)
        weights.require_unambiguous(checkpoint.path)
        index, tensors = as_model(checkpoint, weights), weights.tensors
        if wanted is not None:
            index = wanted
            pairs = fit_weights(weights, Described(index), None).pairs
            tensors = {pair.wanted.name: pair.tensor for pair in pairs}
        if hashes:
            index = with_hashes(index, tensors, checkpoint)
        return manifest_text(index, "model" if built else "checkpoint"), len(index.tensors), notes


def save_manifest(text: str, path: str, *, force: bool, inputs: list[str]) -> None:
    """An older manifest is replaced without asking, since keeping it current is the point."""
    try:
        if os.path.lexists(path) and not _is_manifest(path):
            refuse_inputs("--out", path, (file for given in inputs for file in _files_of(given)))
            if not force:
                raise DoctorError(
                    f"{path} exists and is not a manifest. Use --force to replace it."
                )
        with atomic.staging_path(path) as staged:
            with Sink(staged) as sink:
                sink.put(0, text.encode())
            atomic.publish(staged, path, replace=True)
    except OSError as error:
        raise DoctorError(
            f"{path} could not be written: {error.strerror}. Check the path."
        ) from error


def _is_manifest(path: str) -> bool:
    """A checkpoint or a script may hold the field's name too. A broken manifest still counts."""
    with open(path, "rb") as file:
        text = decode_text(file.read(1 << 24), "replace")
    return bool(re.match(r'\s*\{[\s"]', text)) and '"manifest_version"' in text


def _files_of(path: str) -> list[str]:
    """A folder stands for all that is in it, and so does the index of its shards."""
    path = path_text(path)
    folder = (os.path.dirname(path) or ".") if path.endswith(".index.json") else path
    inside = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return [path, *inside]
