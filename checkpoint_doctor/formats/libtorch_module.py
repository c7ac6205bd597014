"""Turns a state dict into the tree of modules that LibTorch's `Module::load` expects."""

import re
from dataclasses import dataclass, field

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, Tensor
from checkpoint_doctor.formats.pickled.rewrite import StorageKeys
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.formats.zips.write import literal
from checkpoint_doctor.pickles.emit import emit, emit_lazily
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Mutation, Style, named

_USABLE_NAME = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]+')
_LONGEST_SEQUENTIAL = 1000


@dataclass(slots=True)
class _Module:
    number: int
    members: dict[str, "Tensor | _Module"] = field(default_factory=dict)
    items: Dict = field(default_factory=Dict)

    @property
    def package(self) -> str:
        return f"__torch__.___torch_mangle_{self.number}" if self.number else "__torch__"

    def node(self) -> CallNode:
        return CallNode(
            named(f"{self.package}.Module"), (), Style.NEW, steps=[(Mutation.BUILD, self.items)]
        )


def module_records(checkpoint: Checkpoint) -> dict[str, Storage]:
    modules = _module_tree(checkpoint)
    code = {}
    for module in modules:
        for name, member in module.members.items():
            node = (
                member.node()
                if isinstance(member, _Module)
                else plain_tensor(member.view, member.requires_grad, tag=member.device)
            )
            module.items.items += [name, node]
        code[f"code/{module.package.replace('.', '/')}.py"] = literal(_source(module).encode())
    keys = StorageKeys()
    pickle = emit_lazily(modules[0].node(), persistent=keys, for_libtorch=True)
    return {
        **{f"data/{key}": storage for key, storage in keys.payloads().items()},
        "data.pkl": literal(pickle),
        **code,
        "constants.pkl": literal(emit(())),
    }


def _module_tree(checkpoint: Checkpoint) -> list[_Module]:
    modules = [_Module(0)]

    def new_module() -> _Module:
        modules.append(_Module(len(modules)))
        return modules[-1]

    def module_at(path: list[str], key: str) -> _Module:
        module = modules[0]
        for name in path:
            if name not in module.members:
                module.members[name] = new_module()
            member = module.members[name]
            if not isinstance(member, _Module) or not _USABLE_NAME.fullmatch(name):
                raise _refusal(checkpoint, key)
            module = member
        return module

    for tensor in checkpoint.tensors:
        *path, leaf = tensor.name.split(".")
        owner = module_at(path, tensor.key)
        if (
            leaf in owner.members
            or not _USABLE_NAME.fullmatch(leaf)
            or tensor.form is not Form.DENSE
        ):
            raise _refusal(checkpoint, tensor.key)
        owner.members[leaf] = tensor
    # `Module::load` asks for every child, even a ReLU. `_metadata` lists them; without it, gaps
    # in a Sequential's numbering show where they were.
    group = checkpoint.groups.get("")
    for listed in filter(None, (group and group.modules) or ()):
        module_at(listed.split("."), listed)
    for module in list(modules):
        numbers = [int(name) for name in module.members if name.isdecimal() and len(name) < 5]
        if all(isinstance(member, _Module) for member in module.members.values()):
            for number in map(str, range(min(max(numbers, default=0), _LONGEST_SEQUENTIAL))):
                if number not in module.members:
                    module.members[number] = new_module()
    return modules


def _refusal(checkpoint: Checkpoint, key: str) -> DoctorError:
    return DoctorError(
        f"{checkpoint.path}: {key} cannot be a dense tensor in a LibTorch module. Change it with "
        "--rename, or leave it out with --drop."
    )


def _source(module: _Module) -> str:
    lists: dict[str, list[str]] = {"parameters": [], "buffers": []}
    annotations = []
    for name, member in module.members.items():
        kind = f"{member.package}.Module" if isinstance(member, _Module) else "Tensor"
        annotations.append(f'  __annotations__["{name}"] = {kind}\n')
        if isinstance(member, Tensor):
            # A state dict does not say which is which, and `Module::load` does not ask.
            learnt = member.view.dtype.kind is Kind.FLOAT and not name.startswith("running_")
            lists["parameters" if learnt else "buffers"].append(f'"{name}", ')
    head = "".join(f"  __{kind}__ = [{''.join(names)}]\n" for kind, names in lists.items())
    return f"class Module(Module):\n{head}  __annotations__ = []\n{''.join(annotations)}"
