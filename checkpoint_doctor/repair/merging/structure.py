"""Finds out how the base is built: from transformers where that matters, else from its files."""

from dataclasses import dataclass, replace
from typing import Any

from checkpoint_doctor.bundles.adapters.against_base import HEAD_CLASSES
from checkpoint_doctor.bundles.adapters.contents import Adapter
from checkpoint_doctor.bundles.adapters.placing import places_in
from checkpoint_doctor.bundles.pretrained.models import Pretrained
from checkpoint_doctor.bundles.pretrained.sizes import known_section
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.model.adaptable import BaseTensor, BaseWorker, Structure
from checkpoint_doctor.model.worker import RequestError
from checkpoint_doctor.repair.merging.from_files import Orientations, is_in_a_block, structure_in

KEEP_APART = "Use the adapter without merging it"


@dataclass(frozen=True, slots=True)
class Base:
    checkpoint: Checkpoint
    # None unless it is a transformers folder.
    model: Pretrained | None
    worker: BaseWorker

    def refusal(self, problem: str, step: str) -> DoctorError:
        return DoctorError(f"{self.checkpoint.path}: {problem}. Nothing was written. {step}.")

    def structure_for(self, adapter: Adapter) -> tuple[Structure, list[str]]:
        """Return it with notes."""
        names = list(dict.fromkeys(entry.base_name for entry in adapter.entries))
        found, notes = structure_in(self.checkpoint), []
        if self.model is None:
            found = self._without_a_config(found, adapter)
        elif not _files_suffice(self.model, found, adapter):
            classes = [_trained_on(adapter).get("base_model_class"), self.model.architecture]
            try:
                found = self.worker.structure(
                    self.model.settings, classes, adapter.config.task, self._keys(), names
                )
            except RequestError as error:
                notes.append(self._unbuilt(error.failure["message"].rstrip("."), names))
        others = places_in(found.slots, [found.places.get(name, name) for name in names])
        places = {name: others.get(found.places.get(name, name)) for name in names}
        return replace(
            found, places={name: place for name, place in places.items() if place}
        ), notes

    def rebuilt(self, before: Structure, settings: dict[str, Any]) -> Structure:
        try:
            return self.worker.structure(settings, [before.architecture], None, self._keys(), [""])
        except RequestError as error:
            problem = f"the merged model cannot be built ({error.failure['message'].rstrip('.')})"
            raise self.refusal(problem, KEEP_APART) from error

    def _keys(self) -> list[str]:
        return [tensor.key for tensor in self.checkpoint.tensors]

    def _unbuilt(self, cause: str, names: list[str]) -> str:
        if outer := [name for name in names if not is_in_a_block(name)]:
            raise self.refusal(
                f"only the model can tell what {outer[0]} is tied to, and it cannot be built "
                f"({cause})",
                "Install a transformers that has it, or use PEFT's merge_and_unload()",
            )
        return f"The base was not built ({cause}), so its layers were taken to be torch's own."

    def _without_a_config(self, found: Structure, adapter: Adapter) -> Structure:
        """The files of a transformers model leave out a tied weight, and do not record that."""
        task, library = adapter.config.task, str(_trained_on(adapter).get("parent_library"))
        if task == "None" and not library.startswith("transformers"):
            return found
        places = places_in(found.slots, [entry.base_name for entry in adapter.entries])
        shapes, heads = [slot.shape for slot in found.slots.values()], {}
        may_be_tied = task not in (*HEAD_CLASSES, "FEATURE_EXTRACTION")
        for entry in adapter.entries:
            if is_in_a_block(name := entry.base_name):
                continue
            shape = found.slots[places[name]].shape if name in places else ()
            if may_be_tied and len(shape) == 2 and shapes.count(shape) == 1:
                problem = f"without a config, nothing shows whether {name} is tied to another"
                raise self.refusal(problem, "Give the model's folder as --base")
            if name not in places and task in HEAD_CLASSES and adapter.config.saved_module(name):
                heads[name] = BaseTensor(entry.tensor.view.shape, name, (), name)
        return replace(found, slots=found.slots | heads)


def _trained_on(adapter: Adapter) -> dict[str, Any]:
    recorded = adapter.config.settings.get("auto_mapping")
    return recorded if isinstance(recorded, dict) else {}


def _files_suffice(model: Pretrained, found: Structure, adapter: Adapter) -> bool:
    """Tell whether the merge can do without importing transformers, as on plain linear layers."""
    section, orientations = known_section(model), Orientations(found.slots, adapter)
    if section is None or section.prefix or any(adapter.saved()):
        return False
    for name, layer in adapter.layers().items():
        key, shape = f"{name}.weight", layer.shape or ()
        if key not in found.slots or layer.is_embedding or len(shape) != 2:
            return False
        if not is_in_a_block(key) or orientations.is_transposed(key, *shape) is None:
            return False
    return True
