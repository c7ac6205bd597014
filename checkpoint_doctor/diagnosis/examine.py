"""From an index to what the rules need: values, and the fit to a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import Defect, Fault, Remedy
from checkpoint_doctor.core.errors import DoctorError, NothingChosenError
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.formats.detect import unreadable
from checkpoint_doctor.formats.naming import misnamed_files
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.matching.fit import Fit, fit_weights
from checkpoint_doctor.matching.only import chosen_tensors, narrowed
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.rules.interface import Subject


@dataclass(frozen=True, slots=True)
class Examiner:
    options: Options
    model: Model | None = None
    # Gives the model as it is to be built for a checkpoint, where that may differ.
    model_for: Callable[[Checkpoint], Model] | None = None

    def subject(self, checkpoint: Checkpoint, values: Values | None, key: str | None) -> Subject:
        base = self.model.index if self.model and _is_adapter(checkpoint) else None
        fit = None if base else self._fit(checkpoint, values, key)
        tensors = self.chosen(checkpoint, key, fit)
        if fit is not None and self.options.only:
            fit = narrowed(fit, self.options.only)
        return Subject(
            checkpoint=checkpoint,
            tensors=tensors,
            format=FORMATS[checkpoint.format],
            misnamed=misnamed_files(checkpoint),
            values=values,
            fit=fit,
            base=base,
            policy=self.options.policy,
            resume=self.options.resume,
        )

    def run(self, subject: Subject, device: str = "cpu") -> Subject:
        """Add what running the model shows, if there is an input, and what resuming restores."""
        if subject.resume:
            from checkpoint_doctor.model.restoring import restored_by_the_trainer

            restoring = restored_by_the_trainer(subject.checkpoint, self.options.python)
            subject = replace(subject, restoring=restoring)
        options = self.options
        if self.model is None or not (options.inputs or options.reference or options.metric):
            return subject
        from checkpoint_doctor.diagnosis.forward import with_forward, with_metric

        if options.inputs or options.reference:
            subject = with_forward(subject, self.model, options, device)
        return with_metric(subject, self.model, options) if options.metric else subject

    def chosen(
        self, checkpoint: Checkpoint, key: str | None, fit: Fit | None = None
    ) -> list[Tensor]:
        only, tensors = self.options.only, list(checkpoint.tensors)
        if key is not None and tensors:
            locate_weights(checkpoint, key, None)
        if not only or not tensors:
            return tensors
        tensors = chosen_tensors(tensors, only, fit)
        if not tensors and not (fit and matches(only, *fit.model.tensors)):
            raise NothingChosenError(
                f"{checkpoint.path}: --only {list_text(only)} matches no key. `ckpt-doctor inspect "
                "--all` lists the keys."
            )
        return tensors

    def _fit(self, checkpoint: Checkpoint, values: Values | None, key: str | None) -> Fit | None:
        if self.model is None:
            return None
        model = self.model_for(checkpoint) if self.model_for else self.model
        index = model.index
        is_in_parts = checkpoint.bundle and checkpoint.bundle.having(Role.FURTHER_MODEL)
        if not checkpoint.tensors and (checkpoint.defects or is_in_parts):
            return None
        fit = fit_weights(
            locate_weights(checkpoint, key, index),
            model,
            values,
            ties_are_restored=FORMATS[checkpoint.format].records_ties,
        )
        # A key that was lost to damage is reported as damage, and not as missing too.
        lost = {
            key
            for defect in checkpoint.defects
            if defect.remedy is Remedy.SALVAGE
            for key in defect.keys
        }
        missing = (name for name in fit.missing if fit.weights.key_for(name) not in lost)
        return replace(fit, missing=tuple(missing))


def as_unreadable(error: DoctorError, path: str) -> Checkpoint:
    """Among many files, one that cannot be read is a finding, and does not end the command."""
    hint, measured = "Mend that, or exclude the file.", {"error": str(error)}
    return unreadable(Defect(Fault.UNREADABLE, "{error}", hint, measured=measured), path)


def _is_adapter(checkpoint: Checkpoint) -> bool:
    if checkpoint.bundle is None:
        return False
    from checkpoint_doctor.bundles.adapters.contents import is_adapter

    return is_adapter(checkpoint)
