"""Views, writes, devices and saves: the failing line, the line at fault, and the change."""

import subprocess
from pathlib import Path

import pytest
import safetensors.torch
import torch


@pytest.mark.parametrize(
    ("maker", "method"),
    [
        ("x.permute(2, 0, 1)", "permute"),
        ("x.permute(2, 0, 1)[1:, None]", "permute"),
        ("x.transpose(0, 1) * 2", "transpose"),
        ("x[:1].expand(3, 3, 4)", "expand"),
        # No hook sees these, and no other line is blamed for them.
        ("x.mT", None),
        ("(x.transpose(0, 2), x[:, :2])[1]", None),
    ],
)
def test_a_view_is_traced_to_the_line_that_made_the_tensor(job, maker, method):
    program = job(
        """
        import batches
        class Net(nn.Module):
            def forward(self, batch):
                return (
                    batch["x"]  # kept
                    .view(-1)  # fails
                )
        for batch in torch.utils.data.DataLoader([0], collate_fn=batches.collate):
            decoy = torch.ones(4, 3, 4).permute(2, 0, 1), torch.ones(4, 3, 4)[:, :2]
            result = Net()(batch)
        """,
        batches=f"""
        def collate(rows):
            x = torch.arange(48.0).view(4, 3, 4)
            y = {maker}  # makes
            return {{"x": y}}
        """,
    )
    assert program.watched().found == [("non-contiguous", "error")]
    assert program.marks() == (["fails", "makes"] if method else ["fails"])
    assert (program.facts.origin and program.facts.origin.method) == method
    expected = eval(maker, {"x": torch.arange(48.0).view(4, 3, 4), "torch": torch}).reshape(-1)
    assert torch.equal(program.watched(fix=True).names["result"], expected)
    assert (program.found, program.repairs) == ([], ["non-contiguous"])
    assert torch.equal(program.patched()["result"], expected)
    assert "# kept" in Path("job.py").read_text()


@pytest.mark.parametrize("inside", [False, True])
def test_the_tensor_is_made_in_a_worker(job, inside):
    program = job(f"""
        def flat(x):
            return x.view(-1)  # fails
        def collate(rows):
            x = torch.stack(rows).permute(2, 0, 1)  # makes
            return flat(x) if {inside} else x
        def loader(**options):
            return torch.utils.data.DataLoader(list(torch.ones(4, 2, 3)), 2, **options)
        for batch in loader(collate_fn=collate, num_workers=1, multiprocessing_context="fork"):
            flat(batch)
    """)
    assert program.watched().marks() == ["fails", "makes"]


@pytest.mark.parametrize("write", ["x.view(-1).zero_()", "flat = x.view(-1)\nflat[0] = 5"])
def test_a_view_that_is_written_to_is_never_copied(job, write):
    program = job(f"x = torch.ones(2, 3).t()\n{write}").watched(fix=True, patch="cure.diff")
    assert (program.found, program.repairs) == ([("non-contiguous", "error")], [])
    assert Path("cure.diff").read_text() == ""


@pytest.mark.parametrize("write", ["x += 1", "x.add_(1)", "x[:] = torch.full((2, 3), 2.0)"])
def test_a_write_into_an_expanded_tensor(job, write):
    maker = "torch.ones(3).expand(2, 3)"
    program = job(f"x = {maker}  # makes\ndecoy = torch.ones(3).expand(2, 3)\n{write}  # fails")
    assert (program.watched().found, program.marks()) == (
        [("expanded", "error")],
        ["fails", "makes"],
    )
    assert program.patched()["x"].tolist() == [[2] * 3] * 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_is_not_there(job):
    program = job("""
        device = torch.device("cuda:0")
        model = nn.Linear(2, 1).cuda()  # fails
        y = model(torch.ones(2).cuda(0, non_blocking=True) + torch.ones(2).to(device))
    """)
    assert (program.watched().found, program.marks()) == ([("missing-device", "error")], ["fails"])
    assert program.watched(fix=True).names["y"].shape == (1,)
    program.watched(fix=True, patch="cure.diff")
    subprocess.run(["git", "apply", "cure.diff"], check=True)
    assert program.alone()["y"].shape == (1,)


@pytest.mark.parametrize(
    ("second", "rule"), [("w", "shared-tensors"), ("w.clone().t()", "non-contiguous")]
)
def test_what_safetensors_refuses(job, second, rule):
    program = job(f"""
        import safetensors.torch
        w = torch.arange(4.0).view(2, 2)
        state = {{"a": w, "b": {second}}}
        safetensors.torch.save_file(state, "w.safetensors")  # fails
    """)
    assert (program.watched().found, program.marks()[0]) == ([(rule, "error")], "fails")
    for mend in (lambda: program.watched(fix=True).names, program.patched):
        state, saved = mend()["state"], safetensors.torch.load_file("w.safetensors")
        assert all(torch.equal(saved[name], tensor) for name, tensor in state.items())
        Path("w.safetensors").unlink()


@pytest.mark.parametrize(
    ("tensor", "rule"),
    [
        ("torch.ones(2) / 0 * 0", "non-finite"),
        ("torch.ones(2, device='meta')", "meta-tensor"),
        ("torch.ones(0), 'b.weight': torch.ones(0)", "ungathered-shards"),
    ],
)
@pytest.mark.parametrize("target", ["f'{n}.pt'", "open('w.pt', 'wb')", "io.BytesIO()"])
def test_a_save_that_is_bad_already(job, tensor, rule, target):
    program = job(
        f"import io\nfor n in 0, 1: torch.save({{'a.weight': {tensor}}}, {target})  # save"
    )
    assert ([f.rule for f in program.watched().report.findings], program.marks()) == (
        [rule],
        ["save"],
    )


@pytest.mark.parametrize(
    "layers",
    [
        "[nn.Linear(2, 2) for _ in range(2)]",
        "nn.Linear(2, 2), nn.Linear(2, 2)",
        "{'a': [nn.Linear(2, 2),  # first\n nn.Linear(2, 2)]}",
        "[]\n        self.parts.extend(nn.Parameter(torch.ones(1)) for _ in range(4))",
    ],
)
def test_unregistered_layers(job, layers):
    program = job(
        f"class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"        self.out = nn.Linear(2, 2)\n        self.parts = {layers}\n"
        "model = Net()\ntorch.save({'model': model.state_dict()}, 'w.pt')  # save"
    )
    assert (program.watched().found, program.marks()[0]) == (
        [("unregistered-layers", "warning")],
        "save",
    )
    assert len(program.patched()["model"].state_dict()) == 6


def test_healthy_saves(job):
    program = job("""
        import safetensors.torch
        model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3))
        for n in 1, 2:
            shard = f"model-0000{n}-of-00002.safetensors"
            safetensors.torch.save_file({f"{n}.weight": torch.ones(2, 2)}, shard)
        for saved in model, model.state_dict(), torch.zeros(3), {"best": torch.tensor(torch.inf)}:
            torch.save(saved, "w.pt")
    """).watched()
    assert (program.error, program.found) == (None, [])


def test_a_function_that_a_notebook_has_imported_already(job, monkeypatch):
    monkeypatch.setattr("__main__.save_file", safetensors.torch.save_file, raising=False)
    program = job("import __main__; __main__.save_file({'w': torch.ones(2, 3).t()}, 'w')")
    assert program.watched().found == [("non-contiguous", "error")]
