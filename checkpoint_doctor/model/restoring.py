"""Asks transformers whether its Trainer would restore a folder's weights."""

import json
from contextlib import closing
from functools import lru_cache
from typing import Any

from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import Offer
from checkpoint_doctor.core.restoring import Restoring
from checkpoint_doctor.model.spec import Kind, ModelSpec
from checkpoint_doctor.model.worker import RequestError, Worker, WorkerLostError


def restoring(config: dict[str, Any], tensors: dict[str, Tensor], python: str | None) -> Restoring:
    outline = tuple((name, (t.view.dtype.name, t.view.shape)) for name, t in tensors.items())
    return _asked(json.dumps(config), outline, python)


# All saves of a run have one answer, and a worker takes seconds to start.
@lru_cache(4)
def _asked(
    config: str, outline: tuple[tuple[str, tuple[str, Dims]], ...], python: str | None
) -> Restoring:
    spec = ModelSpec("config.json", Kind.PRETRAINED, "", "", {}, False, python=python)
    with closing(Worker(spec)) as worker:
        try:
            reply = worker.ask(
                "restored", config=config, offer=Offer(dict(outline), (), None)._asdict()
            )
        except (RequestError, WorkerLostError) as error:
            cause = str(error).partition(": ")[2].partition(". ")[0].rstrip(".")
            return Restoring("", (), f"transformers could not be asked, since {cause}")
    return Restoring(reply["version"], tuple(reply["skipped"]), reply["doubt"])
