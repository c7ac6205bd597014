"""Reads one save of a run, beside the one before it. Only a few numbers a tensor are kept."""

import math
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass, field

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.defects import Remedy
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Form, Tensor, View
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.progress import Advance
from checkpoint_doctor.core.series import Measure, Moment, Point
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.series import records
from checkpoint_doctor.diagnosis.series.saves import Save, opened
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.matching.state_owners import SECOND_MOMENTS, state_owners
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Subject
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.rules.values import known_names as names
from checkpoint_doctor.values.arrays import rounding_of
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.movement import Movement, movement
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.values.threads import run_all

# How a file is laid out, or which loader opens it, says nothing about the run.
_RULES = (*GROUPS["Damage"], *GROUPS["Values"])


@dataclass(slots=True)
class OpenSave:
    """One save, whose files stay open until the next has been compared with it."""

    subject: Subject
    diagnoses: Diagnoses
    weights: dict[str, Tensor]
    # None if the weights are damaged.
    point: Point | None
    # The layers that each key of an optimizer's state may belong to.
    owners: dict[str, tuple[str, ...]] = field(default_factory=dict)


def read_save(
    save: Save,
    point: Point,
    earlier: dict[str, Tensor],
    options: Options,
    engine: Engine,
    stack: ExitStack,
) -> OpenSave:
    """`point` has what is known of the save already, and gets the rest."""
    subjects = []
    for target in (save.weights, *save.companions):
        checkpoint = opened(target, stack.enter_context(locate(target.path)))
        values = read_values(checkpoint, engine) if checkpoint.storages else None
        subjects.append(Examiner(options).subject(checkpoint, values, None))
    main = subjects[0]
    reading = OpenSave(main, diagnose(main, _RULES), {}, None)
    if any(found.remedy not in (None, Remedy.REWRITE) for _, found in reading.diagnoses):
        return reading
    reading.weights, reading.point = _weights(main, options.key), point
    learnt_shapes: set[Dims] = set()
    for subject in subjects:
        # Keys and messages name the file that they are in, unless it holds the weights.
        name = os.path.basename(subject.checkpoint.path) if subject is not main else ""
        if name and subject.checkpoint.piece is None:
            for rule, found in diagnose(subject, _RULES):
                keys = tuple(join_key(name, key) for key in found.keys)
                part = join_key(name, found.part) if found.part else name
                reading.diagnoses.append((rule, found._replace(keys=keys, part=part)))
        in_order = main.checkpoint.pickle is not None
        owners = state_owners(subject.checkpoint, reading.weights, in_model_order=in_order)
        reading.owners |= {join_key(name, key): layers for key, layers in owners.items()}
        learnt_shapes.update(t.view.shape for t in subject.tensors if t.key in owners)
        # A file such as optimizer_100.pt must go by one name through the whole run.
        is_numbered = save.path != os.path.dirname(subject.checkpoint.path)
        _add_state(point, subject, owners, re.sub("[0-9]+", "*", name) if is_numbered else name)
    point.layers.update(_measures(reading.weights, earlier, learnt_shapes, engine))
    return reading


def _weights(subject: Subject, key: str | None) -> dict[str, Tensor]:
    """Where a file holds several models, all are followed, under their whole keys."""
    first = locate_weights(subject.checkpoint, key, None)
    others = [locate_weights(subject.checkpoint, path, None) for path in first.rivals]
    return {
        tensor.key if others else name: tensor
        for weights in (first, *others)
        for name, tensor in weights.tensors.items()
        if tensor.form is Form.DENSE
        and tensor.view.dtype.kind is Kind.FLOAT
        and tensor.view.dtype.is_number
        and tensor.view.numel
        and tensor.view.walkable
    }


def _add_state(
    point: Point, subject: Subject, owners: dict[str, tuple[str, ...]], file: str
) -> None:
    checkpoint = subject.checkpoint
    if checkpoint.defects:
        return
    found = records.records_in(checkpoint)
    for path, count in records.optimizer_steps(checkpoint, found).items():
        point.optimizer_steps[f"{file}/{path}".strip("/")] = count
    for path, count in records.schedule_steps(found).items():
        point.schedule_steps[f"{file}/{path}".strip("/")] = count
    for tensor, summary in subject.summaries.items():
        if tensor.key in owners and tensor.name in SECOND_MOMENTS:
            largest = summary.largest if summary.finite else math.inf
            key = join_key(file, tensor.key)
            point.moments[key] = Moment(largest, owners[tensor.key])


def _measures(
    weights: dict[str, Tensor], earlier: dict[str, Tensor], shapes: set[Dims], engine: Engine
) -> dict[str, Measure]:
    firsts: dict[View, str] = {}
    for name, tensor in weights.items():
        # A norm's statistics follow the data, and would swamp the norm of its weights.
        if not tensor.leaf.lower().startswith(("running_", "moving_")):
            firsts.setdefault(tensor.view, name)
    found: dict[str, Movement] = {}

    def work(name: str, _: Advance) -> None:
        view, old = weights[name].view, earlier.get(name)
        found[name] = movement(
            view, old.view if old and old.view.shape == view.shape else None, engine
        )

    size_bytes = sum(view.size_bytes for view in firsts)
    run_all(
        work, list(firsts.values()), engine.threads_for(size_bytes, len(firsts)), lambda _: None
    )
    return {
        name: Measure(
            weights[name].key,
            view.shape,
            sum(size > 1 for size in view.shape) > 1,
            _is_learnt(weights[name], shapes),
            rounding_of(view.dtype)[0],
            *found[name],
        )
        for view, name in firsts.items()
    }


def _is_learnt(tensor: Tensor, learnt_shapes: set[Dims]) -> bool:
    leaf, shape = tensor.leaf.lower(), tensor.view.shape
    if leaf.endswith(("_u", "_mask")):
        return False
    return names.LEARNT.has(leaf) or (bool(shape) and shape in learnt_shapes)
