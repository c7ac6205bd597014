"""Reads the parameter groups of a pickled optimizer."""

from checkpoint_doctor.core.index import Optimizer
from checkpoint_doctor.formats.pickled.describe import describe, name_of
from checkpoint_doctor.pickles.nodes import Node, fields_of, text_of


def optimizer_in(path: str, param_groups: Node) -> Optimizer:
    groups = []
    names: dict[str, str] = {}
    settings: dict[str, str] = {}
    for group in param_groups if type(param_groups) is list else ():
        fields = fields_of(group)
        params, param_names = fields.get("params"), fields.get("param_names")
        ids = tuple(name_of(p, i) for i, p in enumerate(params)) if type(params) is list else ()
        groups.append(ids)
        settings = settings or {name: describe(value) for name, value in fields.items()}
        if type(param_names) is list:
            names.update(zip(ids, (text_of(name) or "" for name in param_names), strict=False))
    return Optimizer(path, tuple(groups), names, settings)
