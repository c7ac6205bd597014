"""Holds `--python` and `run` against what the interpreter in OLD_PYTHON really does.

pytest collects this file only when it is named. scripts/old_environments.sh does that.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import checkpoint_doctor as doctor
from tests.support.files import save, write

PYTHON = os.environ["OLD_PYTHON"]

NET = """\
import torch
from torch import nn

BERT = dict(vocab_size=9, hidden_size=12, num_hidden_layers=1, intermediate_size=8)

class Net(nn.Module):
    def __init__(self, width=4, classes=3):
        super().__init__()
        self.embed, self.out = nn.Embedding(9, width), nn.Linear(width, 9, bias=False)
        self.out.weight = self.embed.weight
        self.norm, self.rnn = nn.BatchNorm1d(width), nn.LSTM(width, width)
        self.head = nn.utils.weight_norm(nn.Linear(width, classes))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("positions", torch.arange(width), persistent=False)

    def forward(self, x):
        return self.head(self.norm(x) * self.scale)

class Expanded(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("loc", torch.zeros(1).expand(4))

def huge():
    return nn.Linear(10**6, 10**6).cuda()

def with_values():
    return nn.Linear(2, int(torch.tensor([1, 2]).sum()))
"""

FOLDERS = """\
import json, os, torch, transformers as t

small = dict(vocab_size=32, hidden_size=8, num_hidden_layers=2, num_attention_heads=2,
             intermediate_size=16)
models = {"bert": t.BertForMaskedLM(t.BertConfig(**small)),
          "llama": t.LlamaForCausalLM(t.LlamaConfig(**small))}
verdicts = {}
for family, model in models.items():
    whole = dict(model.state_dict())
    query = next(key for key in whole if key.endswith(("query.weight", "q_proj.weight")))
    states = {
        "whole": whole,
        "lacking": {key: value for key, value in whole.items() if key != query},
        "resized": {**whole, query: torch.zeros(3, 8)},
    }
    for case, state in states.items():
        folder = f"{family}-{case}"
        model.save_pretrained(folder, state_dict=dict(state))
        _, said = type(model).from_pretrained(
            folder, output_loading_info=True, ignore_mismatched_sizes=True
        )
        resized = [key if isinstance(key, str) else key[0] for key in said["mismatched_keys"]]
        verdicts[folder] = [*said["missing_keys"], *resized]
print(json.dumps(verdicts))
"""


def there(code):
    done = subprocess.run([PYTHON, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def inspect(path, attribute, **options):
    return doctor.inspect(path, model=f"net.py:{attribute}", python=PYTHON, **options)


def rules(report):
    return [finding.rule for finding in report.findings]


@pytest.fixture(autouse=True)
def _net(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    write("net.py", NET)


def test_a_healthy_file_raises_no_alarm_and_the_versions_are_named():
    version = there(
        "import net, torch; torch.save(net.Net().state_dict(), 'a.pt'); print(torch.__version__)"
    )
    report = inspect("a.pt", "Net")
    assert rules(report) == []
    is_named = f"torch {version.strip()}" in " ".join(report.files[0].notes)
    assert is_named == (sys.executable != PYTHON)


def test_a_repaired_file_loads_there():
    there(
        "import net, torch; state = torch.nn.DataParallel(net.Net()).state_dict()\n"
        "del state['module.scale']; torch.save(state, 'a.pt')"
    )
    assert doctor.fix("a.pt", "b.pt", model="net.py:Net", python=PYTHON, unsafe=True).ok
    there(
        "import net, torch; model = net.Net(); model.load_state_dict(torch.load('b.pt'))\n"
        "assert model.scale.tolist() == [1] * 4\n"
        "assert torch.equal(model.head.bias, torch.load('a.pt')['module.head.bias'])"
    )


def test_arguments_are_found():
    there("import net, torch; torch.save(net.Net(6, 5).state_dict(), 'a.pt')")
    assert inspect("a.pt", "Net").files[0].model_args == {"width": 6, "classes": 5}


def test_the_line_of_an_expanded_buffer_is_named():
    (finding,) = inspect(save({"loc": torch.zeros(4)}), "Expanded").findings
    line = NET[: NET.index('"loc"')].count("\n") + 1
    assert (finding.rule, str(finding.locations[0])) == ("expanded", f"net.py:{line}")


def test_a_model_takes_memory_only_if_it_needs_values():
    path = save(torch.nn.Linear(2, 3).state_dict())
    assert rules(inspect(path, "huge")) == ["shape-mismatch"]
    assert rules(inspect(path, "with_values")) == []


def test_a_dtype_fails_where_that_torch_lacks_it():
    entry = {"dtype": "F8_E5M2FNUZ", "shape": [4], "data_offsets": [0, 4]}
    header = json.dumps({"loc": entry}).encode()
    Path("a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"@@@@")
    lacks = there("import torch; print(hasattr(torch, 'float8_e5m2fnuz'))").strip() == "False"
    assert ("load-failure" in rules(inspect("a.safetensors", "Expanded"))) == lacks


def test_the_verdict_is_that_of_its_transformers():
    verdicts = json.loads(there(FOLDERS).splitlines()[-1])
    assert [bool(keys) for keys in verdicts.values()] == [False, True, True] * 2
    for folder, keys in verdicts.items():
        report = doctor.inspect(folder, model=folder, python=PYTHON)
        assert {key for finding in report.findings for key in finding.keys} == set(keys)
        assert "stand-in" not in " ".join(report.files[0].notes)


def test_transformers_takes_no_memory():
    sizes = {"hidden_size": 2**17, "intermediate_size": 2**18, "num_hidden_layers": 1}
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], **sizes}
    write("huge/config.json", json.dumps(config))
    path = save({"model.norm.weight": torch.ones(2**17)})
    report = doctor.inspect(path, model="huge", python=PYTHON)
    assert "missing-key" in rules(report)
    assert "stand-in" not in " ".join(report.files[0].notes)


def test_a_port_is_found_and_proved():
    write(
        "twins.py",
        "from torch import nn\n"
        "def old(): return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))\n"
        "def new(): return nn.Sequential(nn.Identity(), old())\n",
    )
    there("import twins, torch; torch.save(twins.old().state_dict(), 'a.pt')")
    models = {"from_model": "twins.py:old", "model": "twins.py:new"}
    assert doctor.fix("a.pt", "b.pt", **models, input="float32[2,4]", python=PYTHON).ok
    there(
        "import twins, torch; old, new, x = twins.old(), twins.new(), torch.randn(3, 4)\n"
        "old.load_state_dict(torch.load('a.pt')); new.load_state_dict(torch.load('b.pt'))\n"
        "assert torch.equal(old(x), new(x))"
    )


PROGRAMS = {
    "renamed-keys": "wrapped = torch.nn.DataParallel(net.Net()).state_dict()\n"
    "torch.save(wrapped, 'a.pt'); net.Net().load_state_dict(torch.load('a.pt'))",
    "expanded": "net.Expanded().load_state_dict({'loc': torch.ones(4)})",
    "non-contiguous": "torch.ones(2, 3).transpose(0, 1).view(-1)",
    "missing-device": "net.Net().cuda()",
}


@pytest.mark.parametrize("rule", PROGRAMS)
def test_run_finds_and_mends(rule):
    write("train.py", f"import net, torch\n{PROGRAMS[rule]}\n")
    report = doctor.run([PYTHON, "train.py"])
    assert (report.program_status, rules(report)) == (1, [rule])
    assert doctor.run([PYTHON, "train.py"], fix=True).program_status == 0


def test_run_explains_what_from_pretrained_refuses():
    write(
        "train.py",
        "import net, transformers as t\n"
        "t.BertForTokenClassification(t.BertConfig(**net.BERT)).save_pretrained('bert')\n"
        "t.BertForTokenClassification.from_pretrained('bert', num_labels=5)\n",
    )
    report = doctor.run([PYTHON, "train.py"])
    keys = {key for finding in report.findings for key in finding.keys}
    assert (report.program_status, keys) == (1, {"classifier.weight", "classifier.bias"})


def test_run_leaves_a_healthy_program_alone():
    write(
        "train.py",
        "import net, torch, transformers as t\n"
        "model = net.Net(); optimizer = torch.optim.Adam(model.parameters())\n"
        "schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)\n"
        "model(torch.randn(2, 4)).sum().backward(); optimizer.step(); schedule.step()\n"
        "parts = {'model': model, 'optimizer': optimizer, 'scheduler': schedule}\n"
        "torch.save({name: part.state_dict() for name, part in parts.items()}, 'a.pt')\n"
        "for name, state in torch.load('a.pt').items(): parts[name].load_state_dict(state)\n"
        "t.BertModel(t.BertConfig(**net.BERT)).save_pretrained('bert')\n"
        "t.BertModel.from_pretrained('bert'); open('done', 'w').close()\n",
    )
    report = doctor.run([PYTHON, "train.py"])
    assert (report.program_status, rules(report), Path("done").exists()) == (0, [], True)
    assert not [note for file in report.files for note in file.notes if "hook" in note]
