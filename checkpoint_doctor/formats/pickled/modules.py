"""Names what a pickled module holds as its state dict would, and reads a state dict's versions."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from checkpoint_doctor.core.index import Group, GroupKind, ModuleRecord
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.formats.pickled.recognise import recognise
from checkpoint_doctor.formats.pickled.visits import CONTAINERS, Visit
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Node, fields_of, set_members, text_of

# Given a scripted class, the attributes that are parameters and buffers.
StateNames = Callable[[str], list[str] | None]
# torch.fx passes a module's attributes to this, rather than as its state.
_GRAPH_MODULE = "torch.fx.graph_module.reduce_graph_module"


def module_members(visit: Visit, state_names: StateNames) -> Iterator[Visit] | None:
    """Return None if the visited object is not a module."""
    node = visit.node
    is_graph = node.path == _GRAPH_MODULE and type(node.arguments) is tuple and node.arguments
    fields = fields_of(node.arguments[0] if is_graph else node.state)
    if "_parameters" in fields and "_modules" in fields:
        return _python_members(visit, fields)
    if node.path.startswith("__torch__.") and type(node.state) is Dict:
        return _scripted_members(visit, fields, state_names(node.path))
    return None


def _python_members(visit: Visit, fields: dict[str, Node]) -> Iterator[Visit]:
    group, member = _naming(visit)
    unsaved = set_members(fields.pop("_non_persistent_buffers_set", None))
    transient = set(map(text_of, unsaved)) if type(unsaved) is list else set()
    for table in ("_parameters", "_buffers"):
        for name, value in fields_of(fields.pop(table, None)).items():
            if value is not None:
                yield member(name, value, None if name in transient else group)
    for name, value in fields_of(fields.pop("_modules")).items():
        yield replace(member(name, value, None), plain=visit.plain)
    for name, value in fields.items():
        if type(value) in CONTAINERS:
            yield replace(member(name, value, None), plain=False, module=None)


def _scripted_members(
    visit: Visit, fields: dict[str, Node], state_names: list[str] | None
) -> Iterator[Visit]:
    group, member = _naming(visit)
    for name in dict.fromkeys([*(state_names or ()), *fields]):
        value = fields.get(name)
        if type(value) in CONTAINERS:
            in_state = recognise(value) and (state_names is None or name in state_names)
            yield replace(member(name, value, group if in_state else None), plain=visit.plain)


def _naming(visit: Visit) -> tuple[Group, Callable[[str, Node, Group | None], Visit]]:
    """Return the outermost module's group, and a function that gives a member its dotted key."""
    group = visit.module or Group(visit.key, GroupKind.MODULE)
    prefix = f"{visit.name}." if visit.module else ""

    def member(name: str, value: Node, owner: Group | None) -> Visit:
        key = join_key(group.path, prefix + name)
        return Visit(value, key, prefix + name, owner, module=group)

    return group, member


def module_records(state_dict: CallNode) -> dict[str, ModuleRecord] | None:
    table = fields_of(state_dict.state).get("_metadata")
    if table is None:
        return None
    records = {}
    for path, entry in fields_of(table).items():
        version = fields_of(entry).get("version")
        usable = type(version) is int and version.bit_length() < 32
        records[path] = ModuleRecord(version if usable else None, entry)
    return records
