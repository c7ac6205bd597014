"""Plans a `fix` without writing it, to learn whether it is worth proposing."""

from dataclasses import replace

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, GroupKind
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError, prescribe
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.repair.plan import Plan
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import target_for
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Subject


def would_work(
    examiner: Examiner, subject: Subject, diagnoses: Diagnoses, out: str, way: Way
) -> bool:
    """Tell whether this `fix` writes its output, and gives up no trained value."""
    # The proposed `fix` sees every key, since it does not take --only.
    key = examiner.options.key if way.key is None else way.key
    options = replace(examiner.options, only=(), key=key)
    # A model or --key says which weights the user wants. Otherwise all of them count.
    has_chosen = subject.fit is not None or examiner.options.key is not None
    may_lose_optimizer = _may_lose_optimizer(subject, examiner.options)
    accepts = Cost.GUESS if way.cost >= Cost.GUESS else Cost.NOTHING
    request = Request(
        accepts=accepts, extract=way.extract, drops=way.drop, map_location=way.map_location
    )
    try:
        if options != examiner.options:
            examiner = replace(examiner, options=options)
            subject = examiner.subject(subject.checkpoint, subject.values, options.key)
            diagnoses = diagnose(subject)
        target = target_for(subject.checkpoint, out, request)
        draft = prescribe(examiner, subject, diagnoses, request, target).draft
    except (DoctorError, RefusedError):
        return False
    if request.extract and not has_chosen and _loses_weights(subject.checkpoint, draft.plan):
        return False
    if request.extract and not may_lose_optimizer and optimizer_state(subject.checkpoint):
        return False
    # --unsafe would go on to make the repairs that were held back here.
    return accepts is Cost.NOTHING or not any(
        diagnosis.repair is not None and diagnosis.repair.cost is Cost.LOSS
        for rule, diagnosis in draft.remaining
        if options.selection.wants(rule)
    )


def _may_lose_optimizer(subject: Subject, options: Options) -> bool:
    """Tell whether an extraction may leave the optimizer's state behind."""
    if options.resume:
        return False
    # Someone who gathers a folder's pieces wants the weights.
    if options.key is not None or subject.checkpoint.folder or subject.checkpoint.bundle:
        return True
    # A pickled module is refused by torch.load whatever the user means to do with the file.
    return subject.fit is not None and subject.fit.weights.group.kind is not GroupKind.MODULE


def _loses_weights(source: Checkpoint, plan: Plan) -> bool:
    """Tell whether a second network or a loose Parameter would be lost, as a GAN's other half."""
    keys = next((set(step.sources) for step in plan.steps_that(Action.EXTRACT)), None)
    kept = {t.view.storage for t in source.tensors if keys is None or t.key in keys}
    state = optimizer_state(source)
    return any(
        tensor.view.shape
        and (tensor.requires_grad or "." in tensor.name or "weight" in tensor.name)
        for tensor in source.tensors
        if tensor.view.storage not in kept and tensor not in state
    )
