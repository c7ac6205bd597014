"""The page of `inspect`: the findings, the file beside the model, and the tree of modules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from checkpoint_doctor.core.keys import fold
from checkpoint_doctor.core.results.files import FileReport, ModelTensorInfo, Statistics, TensorInfo
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import count_text, dims_text, size_text
from checkpoint_doctor.report.html import page as parts
from checkpoint_doctor.report.html.markup import Content, Html, row, table, tag
from checkpoint_doctor.report.text.verdict import inspect_verdict

_MOST_TENSORS = 5000
# Browsers stop nesting at some depth, and a key may have thousands of dots.
_DEEPEST = 12
_MOST_OPEN_TENSORS = 40
_SEGMENT_END = re.compile(r"(?<=[./])")


@dataclass(slots=True)
class _Module:
    inner: dict[str, "_Module"] = field(default_factory=dict)
    tensors: list[tuple[str, TensorInfo]] = field(default_factory=list)
    size_bytes: int = 0
    count: int = 0
    tone: str = ""


def inspect_page(file: FileReport, everything: bool = False, with_model: bool = False) -> str:
    facts = [file.format, size_text(file.size_bytes), count_text(file.tensor_count, "tensor")]
    if file.parameter_count:
        facts.append(count_text(file.parameter_count, "parameter"))
    command = [["Next: ", tag("code", command_text(file.next))]] if file.next else []
    tones = {
        key: tone
        for finding in reversed(file.findings)
        if (tone := parts.tone_of([finding])) != "good"
        for key in finding.keys
    }
    others = [row(key, text) for key, text in (file.extras | file.metadata).items()]
    return parts.page(
        "inspect",
        file.path,
        ", ".join(facts),
        parts.verdict_card(
            parts.tone_of(file.findings), inspect_verdict(file, with_model), *command
        ),
        parts.section("Findings", map(parts.finding_card, file.findings)),
        parts.section(
            f"The file beside {file.model}", _beside(file, tones, everything) if file.model else ""
        ),
        parts.section("Modules", _tree(file.tensors, tones, everything) if file.tensors else ""),
        parts.section(
            "Also saved", tag("div.prose", table(("key", "value"), others)) if others else ""
        ),
        parts.notes_section(file.notes),
    )


def _outline(info: TensorInfo | ModelTensorInfo | None) -> str:
    if info is None:
        return "none"
    strides = f", strides {dims_text(info.stride)}" if info.stride and not info.contiguous else ""
    return f"{info.dtype} {'lazy' if info.shape is None else dims_text(info.shape)}{strides}"


def _beside(file: FileReport, tones: dict[str, str], everything: bool) -> Html:
    state = set(file.optimizer_keys)
    lines = [
        (
            t.key,
            _outline(t),
            _outline(t.model),
            tones.get(t.key) or tones.get(t.model.key if t.model else "", ""),
        )
        for t in file.tensors
        if t.key not in state
    ]
    lines += [(t.key, "none", _outline(t), tones.get(t.key, "")) for t in file.model_only]
    keys, kinds = [line[0] for line in lines], [line[1:] for line in lines]
    folded = [(key, [at]) for at, key in enumerate(keys)] if everything else fold(keys, kinds)
    rows = (row(label, *kinds[at[0]][:2], style=kinds[at[0]][2]) for label, at in folded)
    return table(("key", "file", "model"), rows)


def _tree(tensors: Sequence[TensorInfo], tones: dict[str, str], everything: bool) -> Iterator[Html]:
    root, hidden = _Module(), 0
    for number, tensor in enumerate(tensors):
        *path, leaf = _SEGMENT_END.split(tensor.key, maxsplit=_DEEPEST)
        is_shown = everything or number < _MOST_TENSORS or tensor.key in tones
        modules = [root]
        for name in path:
            if not is_shown and name not in modules[-1].inner:
                break
            modules.append(modules[-1].inner.setdefault(name, _Module()))
        for module in modules:
            module.size_bytes += 0 if tensor.tied_to else tensor.size_bytes
            module.count += 1
            module.tone = "error" if module.tone == "error" else tones.get(tensor.key, module.tone)
        if is_shown:
            modules[-1].tensors.append((leaf, tensor))
        hidden += not is_shown
    yield tag("div.tree", _contents(root, root, tones))
    if hidden:
        yield tag("p.dim", f"{count_text(hidden, 'more tensor')} not shown; --all lists every one.")


def _contents(module: _Module, root: _Module, tones: dict[str, str]) -> Iterator[Html]:
    for name, tensor in module.tensors:
        tied = f", tied to {tensor.tied_to}" if tensor.tied_to else ""
        yield tag(
            "div.leaf",
            tag(
                f"span.key.tone.{tones.get(tensor.key, 'plain')}",
                name or "(the tensor)",
                title=tensor.key,
            ),
            tag("span.dim", f"{_outline(tensor)}, {size_text(tensor.size_bytes)}{tied}"),
            _histogram(tensor.statistics) if tensor.statistics else "",
        )
    for name, inner in module.inner.items():
        # A module with one module in it, and nothing else, shares its line.
        while len(inner.inner) == 1 and not inner.tensors:
            ((more, inner),) = inner.inner.items()  # noqa: PLW2901
            name += more  # noqa: PLW2901
        size = f"{size_text(inner.size_bytes)} "
        summary = tag(
            "summary",
            tag(f"span.key.tone.{inner.tone or 'plain'}", name[:-1]),
            tag("span.size.dim", size, parts.bar(inner.size_bytes / (root.size_bytes or 1))),
        )
        is_open = root.count <= _MOST_OPEN_TENSORS or 2 * inner.count > root.count
        yield tag("details", summary, _contents(inner, root, tones), open=is_open)


def _histogram(found: Statistics) -> Content:
    tallest = max(found.histogram) or 1
    heights = (count and max(count / tallest, 0.06) for count in found.histogram)
    path = "".join(f"M{at} 1v-{height:.2f}h.85V1z" for at, height in enumerate(heights))
    words = f"mean {found.mean:.3g}, deviation {found.deviation:.3g}, {found.zero_share:.0%} zeros"
    box = f"0 0 {len(found.histogram)} 1"
    return tag(
        "span.spread.dim",
        tag("span", f"{found.minimum:.2g}"),
        tag(
            "svg.histogram",
            tag("title", words),
            tag("path", d=path),
            viewBox=box,
            preserveAspectRatio="none",
            role="img",
        ),
        tag("span", f"{found.maximum:.2g}"),
    )
