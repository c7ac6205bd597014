"""A parsed pickle, entered into an index."""

from dataclasses import dataclass, field, replace

from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.core.device_tags import is_known_device
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, PickleFacts
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.torch_load import PYTHON_2_STRINGS
from checkpoint_doctor.formats.pickled.walk import index_graph
from checkpoint_doctor.pickles.nodes import Pickle

NUMPY_NOTE = "NumPy arrays inside the pickle are kept as they are; their values were not examined."
CONSTANTS = "#constants"


@dataclass(slots=True, eq=False)
class Script(Pickle):
    """The pickle of a TorchScript archive, with what the rest of the archive adds to it."""

    constants: Pickle | None = None
    runnable: bool = True
    # For each scripted class, the attributes that are parameters and buffers.
    state_names: dict[str, list[str]] = field(default_factory=dict)


def index_document(pickle: Pickle, listing: Listing) -> None:
    """Add the tensors, groups, optimizers and extras of a pickle to the checkpoint."""
    if not isinstance(pickle, Script):
        index_graph(pickle.root, listing)
        return
    index_graph(pickle.root, listing, state_names=pickle.state_names.get)
    if pickle.constants is not None:
        index_graph(pickle.constants.root, listing, CONSTANTS)
        listing.extras.pop(CONSTANTS, None)


def indexed_anew(checkpoint: Checkpoint, listing: Listing) -> Checkpoint:
    """Return the checkpoint with the contents of another graph, which `listing` holds."""
    return replace(
        checkpoint,
        tensors=listing.tensors,
        groups=listing.groups,
        extras=listing.extras,
        optimizers=listing.optimizers,
        document=listing.document,
        pickle=listing.pickle,
    )


def enter_pickle(listing: Listing, pickle: Pickle, *, obstacles: tuple[str, ...] = ()) -> None:
    """`obstacles` are the container's own reasons why `weights_only=True` would refuse it."""
    listing.document = pickle
    index_document(pickle, listing)
    if pickle.unusual_opcodes:
        obstacles = (*obstacles, f"opcodes of pickle protocol {pickle.protocol}")
    if pickle.has_raw_strings:
        obstacles = (*obstacles, PYTHON_2_STRINGS)
    listing.pickle = PickleFacts(pickle.protocol, tuple(pickle.globals), obstacles)
    if unknown := sorted(name for name in pickle.devices if not is_known_device(name)):
        template = (
            "The pickle holds a torch.device of kind {devices}, which torch does not know. Loading "
            "fails, whatever map_location says."
        )
        hint = "Import the plug-in for that device first, if there is one. If not, get a new copy."
        listing.report(Fault.MALFORMED, template, hint, (), None, Severity.WARNING, devices=unknown)
    if any(path.endswith(("multiarray._reconstruct", "._frombuffer")) for path in pickle.globals):
        listing.notes.append(NUMPY_NOTE)
