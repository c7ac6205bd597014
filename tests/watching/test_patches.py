"""A patch changes what it must, and `git apply` takes it."""

import linecache
import os
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.model.torch_side.live import LiveModel
from checkpoint_doctor.patching.cures import (
    SourceFix,
    contiguous_before_view,
    cures_for_model,
)
from checkpoint_doctor.patching.devices import available_device
from checkpoint_doctor.patching.diff import patch_file, write_patch
from tests.support.files import save, write


@settings(max_examples=25)
@given(
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
    st.sampled_from(["a.py", "my net.py", "réseau.py"]),
    st.sampled_from(["", "'é', ", "\f"]),
    st.booleans(),
)
def test_all_other_bytes_stay(ending, encoding, name, before, is_ended):
    def source(call):
        lines = [
            f"# coding: {encoding.removesuffix('-sig')}",
            f"y = ({before}x.{call}(  # é",
            "  -1))",
        ]
        return (ending.join(lines) + ending * is_ended).encode(encoding)

    Path(name).write_bytes(source("view"))
    write_patch(patch_file("cure.diff"), [SourceFix(contiguous_before_view, Location(name, 2))] * 2)
    assert Path(name).read_bytes() == source("view")
    subprocess.run(["git", "apply", "cure.diff"], check=True, capture_output=True)
    assert Path(name).read_bytes() == source("contiguous().view")


MODEL = """\
from torch import nn, zeros
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer(
            "loc",  # the prior's mean
            zeros(1).expand(4),
        )
        self.parts = [nn.Linear(1, 1)]
"""


def test_inspect_patches_the_model(cli):
    write("net.py", MODEL)
    save({"loc": torch.ones(4)}, "w.pt")
    assert (
        "git apply cure.diff"
        in cli("inspect", "w.pt", "--model", "net.py:Net", "--patch", "cure.diff").said
    )
    subprocess.run(["git", "apply", "cure.diff"], check=True)
    cured = MODEL.replace("(4)", "(4).clone()").replace(
        "[nn.Linear(1, 1)]", "nn.ModuleList([nn.Linear(1, 1)])"
    )
    assert Path("net.py").read_text() == cured
    assert cli("inspect", "w.pt", "--patch", "cure.diff").status == 2


def patched(cures):
    notes = write_patch(patch_file("cure.diff"), cures)
    if Path("cure.diff").read_bytes():
        subprocess.run(["git", "apply", "cure.diff"], check=True)
    return " ".join(notes)


@pytest.mark.parametrize(
    ("code", "is_patched"),
    [
        ("dict(zip('ab', [layer(), layer()]))", True),
        ("{'a': layer()} | {'b': layer()}", True),
        ("{name: layer() for name in 'ab'}", True),
        ("layer(), None, layer()", True),
        ("{'a': [layer()], 'b': layer()}", True),
        ("[layer(), torch.relu, layer()]", False),
        ("{'a.b': layer(), 'train': layer()}", False),
        ("{}; self.parts[0] = layer()", False),
        ("[]; self.parts.append([layer()])", False),
        ("set(); self.parts.add(layer())", False),
    ],
)
def test_layers_are_wrapped_only_in_a_container_that_takes_them(code, is_patched):
    head = "import torch\ndef layer(): return torch.nn.Linear(1, 1, False)\n"
    first, _, second = code.partition("; ")
    lines = ("super().__init__()", f"self.parts = {first}", second)
    body = "".join(f"        {line}\n" for line in lines)
    write("net.py", f"{head}class Net(torch.nn.Module):\n    def __init__(self):\n{body}")

    def build():
        linecache.clearcache()
        return runpy.run_path(os.path.abspath("net.py"))["Net"]()

    said = patched(
        cures_for_model("unregistered-layers", (Location("net.py", 6),), LiveModel(build()).index)
    )
    assert len(build().state_dict()) == 2 * is_patched
    assert ("leaves net.py:6 to you" in said) is not is_patched


@pytest.mark.parametrize(
    "head",
    [
        '#!/usr/bin/env python\n"""Doc."""\nfrom __future__ import annotations\n',
        '"""Doc."""\ndef other():\n    import torch\n',
        '"""Doc."""\n@staticmethod\ndef other(): pass\n',
    ],
)
def test_torch_is_imported_where_the_whole_file_sees_it(head):
    write("train.py", f"{head}device = dict(device='cuda')['device']\nimport os\n")
    patched([SourceFix(available_device, Location("train.py", head.count("\n") + 1))])
    names = runpy.run_path("train.py")
    assert names["device"] == ("cuda" if torch.cuda.is_available() else "cpu")
    assert names["__doc__"] == "Doc."
    assert Path("train.py").read_text().startswith(head.partition("\n")[0])


def test_the_command_that_applies_a_patch_can_be_pasted():
    write("a.py", "y = x.view(-1)\n")
    cure = SourceFix(contiguous_before_view, Location("a.py", 1))
    (note,) = write_patch(patch_file("my cure.diff"), [cure])
    subprocess.run(shlex.split(note.split("`")[1]), check=True)
    assert Path("a.py").read_text() == "y = x.contiguous().view(-1)\n"


@pytest.mark.filterwarnings("error")
def test_pythons_warnings_about_the_source_are_not_passed_on():
    write("a.py", "y = x.view(-1), '\\d'\n")
    patched([SourceFix(contiguous_before_view, Location("a.py", 1))])
    assert "x.contiguous().view" in Path("a.py").read_text()


@pytest.mark.parametrize(
    ("use", "is_patched"),
    [
        ("[layer(x) for layer in self.parts]", True),
        ("self.parts[len(self.parts) - 1](x)", True),
        ("[self] + self.parts", False),
        ("self.parts.index(self.parts[0])", False),
    ],
)
def test_layers_are_wrapped_only_where_every_use_still_works(use, is_patched):
    write("net.py", f"{MODEL}    def forward(self, x):\n        return {use}\n")

    def build():
        return runpy.run_path(os.path.abspath("net.py"))["Net"]()

    index = LiveModel(build()).index
    patched(cures_for_model("unregistered-layers", (Location("net.py", 9),), index))
    build()(torch.ones(1))
    assert ("parts.0.weight" in build().state_dict()) == is_patched


@pytest.mark.parametrize(
    "code",
    [
        "v = w.view(-1); part = v[:3]; part.zero_()",
        "for row in w.view(2, 3): row[0] = 1",
        "torch.relu(w.view(-1), inplace=True)",
        "clear(w.view(-1)); print(w)",
    ],
)
def test_a_view_that_may_be_written_through_gets_no_copy(code):
    write("a.py", f"{code}\n")
    patched([SourceFix(contiguous_before_view, Location("a.py", 1))])
    assert Path("a.py").read_text() == f"{code}\n"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    "failing",
    [
        "torch.cuda.current_device()",
        "torch.ones(1).cuda().device",
        "torch.ones(1, device=KEY).device",
    ],
)
def test_only_the_use_of_a_gpu_that_failed_is_patched(job, failing):
    program = job(f"""
        class Batch:
            def cuda(self): return 7
        KEY = "cuda"
        device = {failing}
        kept = Batch().cuda(), {{"cuda": 1}}[KEY], str(device)""")
    assert program.patched()["kept"] == (7, 1, "cpu")
