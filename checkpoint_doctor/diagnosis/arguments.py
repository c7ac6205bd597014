"""Settles which arguments a checkpoint is judged with, and finds those that would fit better."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from checkpoint_doctor.core.errors import ErrorWithCode
from checkpoint_doctor.core.findings import Safety, Severity
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.model import FoundArguments, Model, ModelIndex, Offer, Trial
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import list_text, shorten
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.model.choosing import choose_attribute
from checkpoint_doctor.model.client import WorkerModel
from checkpoint_doctor.model.fitting import Fitting, arguments_text, with_arguments, with_guesses
from checkpoint_doctor.model.own_config import is_own_config
from checkpoint_doctor.model.search.find import Found
from checkpoint_doctor.model.worker import RequestError, WorkerLostError
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.fit.claimed import is_misfit
from checkpoint_doctor.rules.interface import Diagnosis

# A gate may be given hundreds of files that do not fit.
_MOST_SEARCHES = 3


@dataclass(frozen=True, slots=True)
class _Annotated:
    """A model whose index also says what was found for one checkpoint."""

    model: Model
    index: ModelIndex
    has_values: bool = True

    def trial(self, offer: Offer) -> Trial | str:
        return self.model.trial(offer)

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        return self.model.fresh(names)


def with_argument_search(
    examiner: Examiner, progress: Progress = silent, *, adopt: bool = True, explain: bool = True
) -> Examiner:
    """Return an examiner that fits its model's arguments to the first checkpoint that it sees.

    With `adopt`, a model that needs arguments gets those that the file implies; without, that is an
    error which names them. With `explain`, a misfit is searched for arguments that would mend it.
    """
    model, settled = examiner.model, list[Model]()
    if not isinstance(model, WorkerModel):
        return examiner

    def model_for(checkpoint: Checkpoint) -> Model:
        if not settled:
            fitting = Fitting(model, checkpoint, examiner.options.key, progress)
            settled.append(_settle(fitting, adopt, examiner if explain else None))
        return settled[0]

    return replace(examiner, model_for=model_for)


def index_for(model: Model, checkpoint: Checkpoint | None, key: str | None) -> ModelIndex:
    """Return the model's index, with the arguments that it needs taken from the checkpoint."""
    if not isinstance(model, WorkerModel):
        return model.index
    return _settle(Fitting(model, checkpoint or Checkpoint(""), key, silent), True, None).index


def _settle(fitting: Fitting, adopt: bool, examiner: Examiner | None) -> Model:
    """Build the model. With an `examiner` to judge the fit, search for better arguments too."""
    notes, found, searched = _build(fitting, adopt)
    index = fitting.model.index
    if examiner and not searched and not fitting.checkpoint.defects and not index.quantized:
        given = fitting.model.spec
        try:
            better, more_notes = _better_arguments(fitting, examiner)
        except WorkerLostError:
            # The verdict on the model as it was given does not depend on the search.
            fitting.model.restart(given)
            better, more_notes = None, ["With other arguments the model crashed or hung."]
        found, notes = better or found, [*notes, *more_notes]
    return _Annotated(fitting.model, replace(index, found=found, notes=(*index.notes, *notes)))


def _build(fitting: Fitting, adopt: bool) -> tuple[list[str], FoundArguments | None, bool]:
    """Return the notes, the arguments that were adopted, and whether that took a search."""
    model = fitting.model
    notes = choose_attribute(fitting, model.candidates) if model.candidates else []
    error, given = model.failure, model.spec
    if error is not None and not error.failure["in_constructor"]:
        raise error
    if error is not None and (section := fitting.section_taken(given)):
        model.rebuild(given := with_arguments(given, section.arguments))
        error = model.failure
        if section.source:
            notes.append(
                f"The model was given {list_text(section.arguments, 8)}, from {section.source}."
            )
    if adopt and (stored := fitting.hyper_parameters(given)):
        # Numbers and flags name nothing, so a model that gets only those may still download.
        has_text = '"' in json.dumps(list(stored.values()))
        model.rebuild(replace(given, arguments=stored | given.arguments, offline=has_text))
        error = model.failure
        notes.append(
            "As load_from_checkpoint does, the model was built with the file's hyper_parameters, "
            "except for any paths, objects and names of code among them."
        )
    if error is None:
        return notes, None if model.spec is given else FoundArguments(model.spec.arguments), False
    found = fitting.required(error)
    option = command_text(("--model-args", arguments_text(found.arguments)))
    if not adopt:
        raise ErrorWithCode(
            f"{error} `check` does not fit a model to the file that it judges. The file's keys and "
            f"shapes {'come nearest with' if found.cost else 'fit'} these:",
            (option,),
        )
    model.rebuild(with_guesses(model.spec, found.arguments))
    how = "None that were tried fit the file; the nearest are" if found.cost else "The file implies"
    notes.append(f"The model needs arguments. {how} {shorten(option, 1000)}")
    return (
        [*notes, *_caveats(found)],
        FoundArguments(found.arguments, are_guessed=bool(found.cost)),
        True,
    )


def _caveats(found: Found) -> list[str]:
    notes = []
    if found.sources:
        first, *others = found.sources
        rivals = f" Those of {list_text(others, 4)} fit too." if others else ""
        notes.append(
            f"The arguments start from those of {first}.{rivals} A setting that no shape shows "
            "may have been another in training."
        )
    if found.doubts and not found.cost:
        notes.append(
            f"The file cannot determine {list_text(found.doubts, 6)}. With a wrong value it would "
            "still load, and might compute something else."
        )
    return notes


def _better_arguments(
    fitting: Fitting, examiner: Examiner
) -> tuple[FoundArguments | None, list[str]]:
    model, checkpoint = fitting.model, fitting.checkpoint
    index, given, shapes = model.index, model.spec, fitting.shapes_for(model.index)
    outlines = (index.tensors, index.saved_as or index.tensors)
    if any(shapes == {name: t.shape for name, t in outline.items()} for outline in outlines):
        return None, []
    misfits = _misfits(_diagnoses(examiner, checkpoint))
    if not misfits or not fitting.takes_arguments(given):
        return None, []
    question = (given.attribute, *shapes.items())
    if question not in model.searches and len(model.searches) < _MOST_SEARCHES:
        try:
            model.searches[question] = fitting.search(given, index)
        except RequestError:
            return None, ["No other arguments were tried, since the code does not run offline."]
    found = model.searches.get(question)
    if not isinstance(found, Found):
        return None, []
    ended = ["The search for arguments that fit ran out of time."] if found.cut_short else []
    if not found.changes:
        return None, ended
    # The loader and the rules have the last word on what the search has found.
    with model.rebuilt(with_guesses(given, found.arguments)):
        after = None if model.failure else _diagnoses(examiner, checkpoint)
    if after is None or not (remaining := _misfits(after)) < misfits:
        return None, ended
    # A model with fewer layers lacks fewer keys, whatever the file. So arguments that make no more
    # of the file's own keys fit count only if they remove most misfits.
    in_file = {tensor.key for tensor in checkpoint.tensors}
    is_far = 2 * len(remaining & in_file) >= len(shapes) or 2 * len(remaining) > len(misfits)
    if remaining & in_file == misfits & in_file and is_far:
        return None, ended
    repairable = any(
        d.repair and d.repair.safety is Safety.SAFE and d.severity is not Severity.INFO
        for _, d in after
    )
    in_config = checkpoint.folder is not None and is_own_config(given, checkpoint.path)
    better = FoundArguments(
        found.arguments, found.changes, frozenset(remaining), repairable, in_config
    )
    return better, ended if remaining else _caveats(replace(found, cost=0))


def _diagnoses(examiner: Examiner, checkpoint: Checkpoint) -> list[tuple[str, Diagnosis]]:
    return diagnose(examiner.subject(checkpoint, None, examiner.options.key))


def _misfits(diagnoses: list[tuple[str, Diagnosis]]) -> set[str]:
    return {key for _, d in diagnoses if is_misfit(d) for key in d.keys}
