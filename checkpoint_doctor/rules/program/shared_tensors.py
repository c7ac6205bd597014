"""Keys that share memory, which safetensors refuses to save."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Rule, checked_elsewhere


class SharedAtSave(Facts):
    """The keys of each of these groups share memory, and safetensors refused to save them."""

    rules = ("shared-tensors",)
    groups: tuple[tuple[str, ...], ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"{list_text(self.groups[0])} share memory, and safetensors refuses to save such "
            "tensors.",
            "Save with safetensors.torch.save_model(model, path), which stores a tie once; or save "
            "a .clone() of each.",
        )


RULE = Rule(
    "shared-tensors",
    checked_elsewhere,
    summary="The program saves tied tensors with safetensors",
    symptoms=("some tensors share memory",),
)
