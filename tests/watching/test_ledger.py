"""The ledger goes by values, whatever the loader, and judges once, after all loads."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from checkpoint_doctor.probe.hooks.samples import sample_of, with_casts

NET = """
    import numpy, safetensors, safetensors.torch
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.modules = []
            self.body, self.pooler, self.fc = nn.Linear(4, 6), nn.Linear(6, 5), nn.Linear(5, 2)
            self.spare = nn.Linear(3, 3)
        def forward(self, x):
            return self.fc(self.pooler(self.body(x)))
    def trained(prefix="", without="?"):
        return {prefix + k: v + 1 for k, v in Net().state_dict().items() if without not in k}
    def predict():
        return model.eval()(torch.ones(4))
    def train():
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model(torch.ones(4)).sum().backward()
        optimizer.step()
    model = Net()
"""
COPY = "[own.copy_({}) for k, own in model.state_dict().items() if k in {}]"
ERROR = "error"


@pytest.mark.parametrize(
    ("code", "found"),
    [
        (
            "torch.save(trained('module.'), 'w.pt')\n"
            "try: model.load_state_dict(torch.load('w.pt'))\nexcept RuntimeError: pass\npredict()",
            [("renamed-keys", ERROR)],
        ),
        (
            "safetensors.torch.save_file(trained('net.'), 'w.safetensors')\n"
            "file = safetensors.safe_open('w.safetensors', 'pt')\n"
            f"{COPY.format('file.get_tensor(k)', 'file.keys()')}\npredict()",
            [("renamed-keys", ERROR)],
        ),
        (
            "torch.save(trained(without='pooler'), 'w.pt'); file = torch.load('w.pt')\n"
            f"{COPY.format('file[k]', 'file')}\nmodel.half().float(); predict()",
            [("missing-key", ERROR)],
        ),
        (
            "torch.save(trained('module.'), 'w.pt')\n"
            "model.load_state_dict(torch.load('w.pt'), strict=False); train()\n"
            "torch.save(model.state_dict(), 'b.pt'); model.load_state_dict(torch.load('b.pt'))",
            [("renamed-keys", ERROR)],
        ),
        (
            "torch.save(trained(), 'a.pt'); torch.save(trained('module.'), 'b.pt')\n"
            "for name in 'ab': model.load_state_dict(torch.load(f'{name}.pt'), strict=False)",
            [("unexpected-key", ERROR)],
        ),
        (
            "torch.save(trained(without='fc'), 'w.pt')\n"
            "model.load_state_dict(torch.load('w.pt'), strict=False); predict()",
            [("missing-key", ERROR)],
        ),
    ],
    ids=["caught", "safe_open", "by hand", "trained on", "second file", "random head"],
)
def test_weights_that_did_not_arrive(job, code, found):
    assert run(job, code).found == found


@pytest.mark.parametrize(
    "code",
    [
        "torch.save(trained(), 'w.pt'); file = torch.load('w.pt'); predict()\n"
        "model.load_state_dict(file); predict()",
        "torch.save(trained(), 'w.pt'); file = torch.load('w.pt')\n"
        f"{COPY.format('file[k] * 0.5', 'file')}\npredict()",
        "torch.save(trained(without='pooler'), 'w.pt')\n"
        "model.load_state_dict(torch.load('w.pt'), strict=False)\n"
        "model.pooler.weight.data = torch.from_numpy(numpy.eye(5, 6, dtype='f') + 2)\n"
        "model.pooler.bias.data += 1; predict()",
        "torch.save(trained(without='spare'), 'w.pt')\n"
        "model.load_state_dict(torch.load('w.pt'), strict=False); predict()",
        "torch.save(trained(without='fc'), 'w.pt')\n"
        "model.load_state_dict(torch.load('w.pt'), strict=False); predict(); train()",
        "twin = Net(); twin.load_state_dict(model.state_dict()); nn.ModuleList([twin, model])[0]\n"
        "predict()",
        "torch.save(trained(), 'w.pt'); other = Net(); other.load_state_dict(torch.load('w.pt'))\n"
        "other(torch.ones(4)); del other; predict()",
    ],
    ids=["dry run", "converted", "filled", "unused", "fine-tuned", "no file", "baseline"],
)
def test_sound_programs_raise_no_alarm(job, code):
    assert [found for found in run(job, code).found if found[1] != "info"] == []


def run(job, code):
    program = job(NET + "".join(f"    {line}\n" for line in code.splitlines())).watched()
    assert program.error is None
    return program


BERT = """
    import peft, transformers as T
    sizes = dict(hidden_size=8, num_attention_heads=1, intermediate_size=8, vocab_size=9)
    T.BertForMaskedLM(T.BertConfig(num_hidden_layers=1, **sizes)).save_pretrained("bert")
    def classifier():
        return T.BertForSequenceClassification.from_pretrained("bert")
    def adapted(*whole):
        config = peft.LoraConfig(r=1, modules_to_save=whole, init_lora_weights=False)
        model = peft.get_peft_model(classifier(), config)
        for parameter in model.parameters():
            parameter.data += parameter.requires_grad
        model.save_pretrained("lora")
    def predict(model):
        model(torch.ones(1, 3, dtype=torch.long))
"""


@pytest.mark.parametrize(
    ("whole", "random"), [(["classifier", "pooler"], []), (["classifier"], ["pooler"])]
)
def test_an_adapter_fills_what_it_saved_and_no_more(job, whole, random):
    job(f"{BERT}    adapted(*{whole})").alone()
    program = job(f"{BERT}    predict(peft.PeftModel.from_pretrained(classifier(), 'lora'))")
    errors = [f for f in program.watched().report.findings if f.severity != "info"]
    assert sorted({key.split(".")[-3] for f in errors for key in f.keys}) == random


def test_a_pooler_that_only_adds_an_output_is_no_fault(job):
    program = job(f"{BERT}    predict(T.BertModel.from_pretrained('bert'))").watched()
    assert program.found == [("missing-key", "info")]


@given(
    st.lists(st.integers(1, 5), max_size=3),
    st.sampled_from([torch.float16, torch.bfloat16, torch.float64]),
)
def test_a_tensor_is_known_again_after_a_cast_a_reshape_or_another_layout(shape, dtype):
    tensor = torch.randn(shape)
    known = with_casts(sample_of(tensor))
    strided = tensor.transpose(0, -1).contiguous().transpose(0, -1)
    assert {sample_of(t) for t in (tensor.to(dtype), tensor.reshape(-1, 1), strided)} <= known
    assert sample_of(tensor + 0.5) not in known


@pytest.mark.parametrize("lacking", ["0.", "0.self_attn.out_proj"])
def test_random_weights_predict_where_torch_reads_them_without_a_call(job, lacking):
    program = job(f"""
        def make():
            encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
            return nn.Sequential(encoder, nn.Linear(4, 64))
        state = make().state_dict()
        torch.save({{k: v for k, v in state.items() if not k.startswith("{lacking}")}}, "w.pt")
        model = make().eval()
        model.load_state_dict(torch.load("w.pt"), strict=False)
        with torch.no_grad():
            model(torch.ones(1, 3, 4))
    """).watched()
    assert program.found == [("missing-key", "error")] and program.facts.predicts
