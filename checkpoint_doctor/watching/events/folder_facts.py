"""What a folder turned out to be, when a program's loader failed on it."""

from typing import Literal

from checkpoint_doctor.bundles.adapters.advice import as_a_model
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import list_text


class NotAModelFolder(Facts):
    """`loader` needs a folder with a config, and `path` is what `found` says."""

    rules = ("other-loader", "unmerged-adapter", "ungathered-shards", "load-failure")
    told_apart_by = ("found",)
    found: Literal["file", "adapter", "pieces", "no-config"]
    path: str
    loader: str
    library: str
    # The folders just inside it that have a config.
    with_config: tuple[str, ...] = ()

    def words(self, reader: Reader) -> Words:
        if self.found == "file":
            hint = "Give it a folder with the config and the weights, as save_pretrained writes."
            if self.library == "diffusers":
                hint += " A single Stable Diffusion file loads with `from_single_file`."
            return Words(f"{self.loader} takes a folder, and was given one file.", hint)
        if self.found == "adapter":
            return Words(
                f"{self.loader} was given a PEFT adapter, not a model. It has no config.json and "
                "none of the base's weights, so a copy of the base's config.json would not help.",
                as_a_model(self.path),
            )
        if self.found == "pieces":
            return Words(
                f"{self.loader} was given a checkpoint that the ranks of FSDP or DeepSpeed wrote "
                "in pieces, not a model folder.",
                "Make a new folder with the base model's config.json and tokenizer, and gather the "
                f"weights into it: `ckpt-doctor fix --in {command_text([self.path])} --extract "
                "--out NEW/model.safetensors`",
            )
        return Words(
            f"The folder has no config.json, which {self.loader} needs.",
            f"Give it a folder that has one: {list_text(self.with_config)}."
            if self.with_config
            else "Put the config that was saved with these weights beside them.",
        )


class UnopenedFolder(Facts):
    """A loader found no weights in the folder, and opening it as a checkpoint gave `error`."""

    rules = ("load-failure",)
    error: str

    def words(self, reader: Reader) -> Words:
        return Words(self.error)


class ResumePoint(Facts):
    """Resuming failed. `path` is the run's newest checkpoint that is whole, if it has one."""

    rules = ("cannot-resume",)
    path: str | None
    loader: str

    def words(self, reader: Reader) -> Words:
        if self.path is None:
            return Words("No other checkpoint of this run can be resumed from.")
        return Words(
            f"The newest checkpoint that is whole is {self.path}.", f"Give that to {self.loader}."
        )
