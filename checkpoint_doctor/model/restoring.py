"""Asks transformers whether its Trainer would restore a folder's weights."""

import json
from contextlib import closing
from functools import lru_cache

from checkpoint_doctor.bundles.pretrained.models import models_in
from checkpoint_doctor.bundles.side_files import TRAINER_STATE
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import Offer
from checkpoint_doctor.core.restoring import Restoring
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.model.worker import RequestError, Worker, WorkerLostError


def restored_by_the_trainer(checkpoint: Checkpoint, python: str | None) -> Restoring | None:
    """Return None unless the Trainer would resume from weights that `save_pretrained` wrote."""
    names = [part.name for part in checkpoint.bundle.parts] if checkpoint.bundle else []
    if TRAINER_STATE not in names or checkpoint.defects:
        return None
    # DeepSpeed and FSDP resume from their own copy, which has the model's own names.
    if any(name.startswith(("global_step", "pytorch_model_fsdp")) for name in names):
        return None
    model = next((found for found in models_in(checkpoint) if found.is_transformers), None)
    if model is None:
        return None
    outline = tuple((name, (t.view.dtype.name, t.view.shape)) for name, t in model.tensors.items())
    return _asked(json.dumps(model.settings), outline, python)


# All saves of a run have one answer, and a worker takes seconds to start.
@lru_cache(4)
def _asked(
    config: str, outline: tuple[tuple[str, tuple[str, Dims]], ...], python: str | None
) -> Restoring:
    spec = ModelSpec("config.json", SpecKind.PRETRAINED, "", "", {}, False, python=python)
    with closing(Worker(spec)) as worker:
        try:
            reply = worker.ask(
                "restored", config=config, offer=Offer(dict(outline), (), None)._asdict()
            )
        except (RequestError, WorkerLostError) as error:
            cause = str(error).partition(": ")[2].partition(". ")[0].rstrip(".")
            return Restoring("", (), f"transformers could not be asked, since {cause}")
    return Restoring(reply["version"], tuple(reply["skipped"]), reply["doubt"])
