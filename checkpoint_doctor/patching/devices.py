"""Makes code that asks for a GPU use one only where there is one."""

import ast
import re
from collections.abc import Iterable, Iterator

from checkpoint_doctor.patching.edits import OLD, RECEIVER, Edit, imports, replace
from checkpoint_doctor.project.syntax import Source, argument, called

_HAS_GPU = "torch.cuda.is_available()"
# What each function of torch.cuda gives way to.
_ON_THE_CPU = {
    **dict.fromkeys(("synchronize", "set_device", "reset_peak_memory_stats", "init"), "None"),
    **dict.fromkeys(("max_memory_allocated", "memory_allocated", "memory_reserved"), "0"),
    **dict.fromkeys(("current_device", "get_device_name"), '"cpu"'),
    "device": '__import__("contextlib").nullcontext()',
    "Event": "_CpuEvent()",
}
_CPU_EVENT = '''\
import time
class _CpuEvent:
    """Times as torch.cuda.Event does, where there is no GPU."""
    def record(self, stream=None): self.at = time.perf_counter()
    def synchronize(self): pass
    def elapsed_time(self, end): return 1000 * (end.at - self.at)'''


def available_device(source: Source, line: int) -> Iterator[Edit]:
    """Change the line that was seen to fail. Another `.cuda()` may be the program's own method."""
    calls = source.calls_at(line)
    edits = [edit for call in calls for edit in _for_a_use(source, call)]
    devices = (node for call in calls if called(call) != "cuda" for node in _devices_in(call))
    edits += [_or_cpu(source, node) for node in devices]
    return _with_imports(source, edits)


def every_device(source: Source, *, methods: bool) -> Iterator[Edit]:
    """Change the whole file. Without `methods`, each `.cuda()` is left as it is."""
    edits: list[Edit] = []
    for node in ast.walk(source.tree):
        if isinstance(node, ast.expr) and not _is_guarded(source, node):
            if isinstance(node, ast.Call) and (methods or called(node) != "cuda"):
                edits += _for_a_use(source, node)
            elif _names_a_gpu(node) and _is_used_as_a_device(source, node):
                edits.append(_or_cpu(source, node))
            elif _is_a_gpus_type(node):
                on_the_cpu = ast.unparse(node).replace(".cuda.", ".")
                edits.append(replace(source, node, f"({OLD} if {_HAS_GPU} else {on_the_cpu})"))
    return _with_imports(source, edits)


def _with_imports(source: Source, edits: Iterable[Edit]) -> Iterator[Edit]:
    if edits := list(edits):
        yield from (*edits, *imports(source, "torch"))
        if any("_CpuEvent" in edit.template for edit in edits):
            yield from imports(source, "_CpuEvent", _CPU_EVENT)


def _for_a_use(source: Source, call: ast.Call) -> Iterator[Edit]:
    if not isinstance(call.func, ast.Attribute):
        return
    if ast.unparse(call.func.value) == "torch.cuda" and call.func.attr in _ON_THE_CPU:
        yield replace(source, call, f"({OLD} if {_HAS_GPU} else {_ON_THE_CPU[call.func.attr]})")
    elif call.func.attr == "cuda":
        number = argument(call, 0, "device")
        device = ast.unparse(number) if number else '"cuda"'
        others = "".join(f", {ast.unparse(k)}" for k in call.keywords if k.arg != "device")
        yield replace(source, call, f'{RECEIVER}.to({device} if {_HAS_GPU} else "cpu"{others})')


def _devices_in(call: ast.Call) -> list[ast.expr]:
    given = [item.value for item in call.keywords if item.arg in ("device", "map_location")]
    if called(call) in ("to", "device") and ast.unparse(call.func) != "torch.cuda.device":
        given += filter(_may_be_a_device, call.args[:1])
    return given


def _may_be_a_device(node: ast.expr) -> bool:
    """`.to()` also takes a dtype, or another tensor."""
    return _names_a_gpu(node) or bool(re.search("(?i)dev|gpu|cuda|rank", ast.unparse(node)))


def _or_cpu(source: Source, device: ast.expr) -> Edit:
    return replace(source, device, f'{OLD} if {_HAS_GPU} else "cpu"')


def _names_a_gpu(node: ast.expr) -> bool:
    is_text = isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp)
    return is_text and re.match(r"f?'cuda(:|')", ast.unparse(node)) is not None


def _is_used_as_a_device(source: Source, node: ast.expr) -> bool:
    """The same text may be a key, a choice or a part of a longer one."""
    inner, holder = node, source.parents[node]
    while isinstance(holder, ast.IfExp) and holder.test is not inner:
        inner, holder = holder, source.parents[holder]
    if isinstance(holder, ast.keyword):
        return holder.arg in ("device", "map_location", "default", "device_map")
    if isinstance(holder, ast.Call):
        return called(holder) in ("to", "device", "load", "set_default_device")
    targets = getattr(holder, "targets", ())
    return isinstance(holder, ast.arguments) or any(
        "dev" in ast.unparse(t).lower() for t in targets
    )


def _is_a_gpus_type(node: ast.expr) -> bool:
    text = ast.unparse(node) if isinstance(node, ast.Attribute | ast.Constant) else ""
    return re.fullmatch(r"'?torch\.cuda\.\w+Tensor'?", text) is not None


def _is_guarded(source: Source, node: ast.AST) -> bool:
    conditions = (n.test for n in source.around(node) if isinstance(n, ast.If | ast.IfExp))
    return any("is_available" in ast.unparse(test) for test in conditions)
