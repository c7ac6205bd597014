"""Reads the dicts of other classes: those that let keys be used as attributes, and their like."""

from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.formats.pickled.plain.parts import added, arguments_of, class_path, require
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Mutation, Node, fields_of, flat_items

# An empty dict shows no sign of being one, and a class's own bookkeeping looks like data.
USUAL_NAMES = NameTable(
    Name(r"\.attr(ibute)?_?dict$", "data.AttributeDict", "Lightning, and common use"),
    Name(r"\.(easy|e|dot)_?dict$", "easydict.EasyDict", "EasyDict, and common use"),
    Name(r"[mb]unch$", "munch.Munch", "Munch, and scikit-learn's Bunch"),
    Name(r"(^|\.)addict\.dict$", "addict.addict.Dict", "addict"),
    Name(r"\.cfgnode$", "yacs.config.CfgNode", "YACS"),
    Name(r"\.frozendict$", "diffusers.configuration_utils.FrozenDict", "diffusers"),
    Name(r"\.configdict$", "mmengine.config.config.ConfigDict", "MMEngine"),
)


def has_usual_name(path: str) -> bool:
    return USUAL_NAMES.has(path.lower())


def dict_subclass(node: CallNode) -> Dict:
    """Any class counts, if it is pickled as items and holds nothing else."""
    arguments, path = arguments_of(node, Mutation.SET_ITEMS, Mutation.BUILD), class_path(node)
    items, usual = added(node, Mutation.SET_ITEMS), has_usual_name(path)
    if path != node.path and len(arguments) == 1 and type(arguments[0]) is Dict:
        items, arguments = arguments[0].items + items, ()
    require(path and (items or usual))
    entries, state = fields_of(Dict(items)), node.state
    # addict passes each item to `__new__` as well.
    for pair in arguments:
        require(usual and type(pair) is tuple and len(pair) == 2 and len(arguments) <= len(items))
    if usual and type(state) is tuple and len(state) == 2 and "munch" in path.lower():
        # The other half is what a missing key would get, as in a defaultdict.
        state = state[1]
    if state is not None and state is not node:
        attributes = fields_of(state)
        require(type(state) is Dict and (usual or 2 * len(attributes) == len(state.items)))
        for name, value in attributes.items():
            is_bookkeeping = usual and "__" in name
            require(is_bookkeeping or (name in entries and _is_same(value, entries[name])))
    return Dict(items)


def _is_same(first: Node, second: Node) -> bool:
    """Numbers are pickled anew wherever they occur."""
    if type(first) is type(second) and isinstance(first, int | float | str | bytes):
        return bool(first == second or (first != first and second != second))
    return first is second


def namespace(node: CallNode) -> Dict:
    require(not arguments_of(node, Mutation.BUILD))
    items = [] if node.state is None else flat_items(node.state)
    require(items is not None)
    return Dict(list(items or ()))


def default_dict(node: CallNode) -> Dict:
    require(len(arguments_of(node, Mutation.SET_ITEMS)) <= 1)
    return Dict(added(node, Mutation.SET_ITEMS))
