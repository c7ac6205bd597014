"""Makes one checkpoint of a base and an adapter, so that steps can read from both."""

from dataclasses import replace

from checkpoint_doctor.bundles.adapters.contents import Adapter, adapter_in
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.text import list_text

_MARK = "adapter:"


def joined(base: Checkpoint, adapter: Checkpoint) -> Checkpoint:
    if adapter_in(base) is not None:
        raise DoctorError(f"{base.path} is an adapter. --base takes the model that it adapts.")
    if beside := [*base.extras, *(tensor.key for tensor in base.tensors if tensor.group != "")]:
        raise DoctorError(
            f"{base.path} holds more than a state dict, such as {list_text(beside, 2)}. Write its "
            "weights alone with `fix --extract`, and give that as --base."
        )
    bundle = base.bundle
    if bundle is not None and adapter.bundle is not None:
        # The tokenizer that it was trained with may have more tokens, or a chat template.
        bundle = bundle.with_parts(adapter.bundle.having(Role.TOKENIZER))
    return replace(
        base,
        tensors=[*base.tensors, *map(_marked, adapter.tensors)],
        storages=[*base.storages, *adapter.storages],
        size_bytes=base.size_bytes + adapter.size_bytes,
        bundle=bundle,
        # A pickle has no place for another file's tensors, so it is written anew.
        document=None,
    )


def _marked(tensor: Tensor) -> Tensor:
    key = _MARK + tensor.key
    return Tensor(key, "", key, tensor.view, tensor.form)


def as_joined(adapter: Adapter) -> Adapter:
    """Give an adapter's tensors the keys that they have beside the base's."""
    entries = (entry._replace(tensor=_marked(entry.tensor)) for entry in adapter.entries)
    return replace(adapter, entries=tuple(entries))
