"""A zip of several checkpoints, as Stable-Baselines3 writes. Each is read under its own name."""

from dataclasses import replace

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats.interface import Candidate, Format
from checkpoint_doctor.formats.zips.archive import LOCAL_HEADER

_VERSION_RECORD = "_stable_baselines3_version"
_SURE_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")


def several_as_one(members: dict[str, Listing], others: list[str]) -> Listing:
    whole = Listing(SEVERAL.name, neighbours=tuple(others))
    for name, member in members.items():
        _absorb(whole, name, member)
    if impostors := [name for name in others if name.endswith(_SURE_SUFFIXES)]:
        template = "Named like a checkpoint, but not one: {members}."
        whole.report(Fault.NOT_A_CHECKPOINT, template, remedy=Remedy.SALVAGE, members=impostors)
    return whole


def _absorb(whole: Listing, name: str, member: Listing) -> None:
    def under(path: str) -> str:
        return join_key(name, path) if path else name

    whole.tensors += [
        replace(t, key=under(t.key), group=None if t.group is None else under(t.group))
        for t in member.tensors
    ]
    for storage in member.storages:
        storage.name, storage.serves = under(storage.name), tuple(map(under, storage.serves))
    whole.storages += member.storages
    whole.groups |= {under(p): replace(group, path=under(p)) for p, group in member.groups.items()}
    whole.extras |= {under(key): text for key, text in member.extras.items()}
    whole.optimizers += [replace(state, path=under(state.path)) for state in member.optimizers]
    whole.notes += member.notes
    whole.add_pickle(member.pickle)
    whole.defects += [
        replace(defect.within(name), keys=tuple(map(under, defect.keys)))
        for defect in member.defects
    ]


def is_stable_baselines_zip(candidate: Candidate) -> bool:
    """Tell Stable-Baselines3's zips from other zips, however early they were cut."""
    head, start = candidate.head, LOCAL_HEADER.size
    if len(head) >= start:
        name_bytes, extra_bytes = LOCAL_HEADER.unpack_from(head)[-2:]
        content = head[start + name_bytes + extra_bytes :]
        if head[start : start + name_bytes] == b"data" and content.startswith(b"{"):
            return True
    return candidate.has_record(_VERSION_RECORD) or candidate.has_record("policy.pth")


def _require_one_member(checkpoint: Checkpoint) -> list[str]:
    if any(checkpoint.groups):
        raise DoctorError(
            f"{checkpoint.path} is a zip of several checkpoints, and the output holds one. Nothing "
            "was written. Add --extract, and --key to name the member."
        )
    return []


SEVERAL = Format(
    name="zip-of-checkpoints",
    loader="the library that wrote it, such as Stable-Baselines3",
    described_as="a zip of several checkpoints",
    has_checksums=True,
    check_conversion=_require_one_member,
)
