"""Each witness with its fault, and with the sound program that is most like it."""

import pytest
import torch
import transformers

from checkpoint_doctor.probe.hooks.trial.outputs import loss_in

CNN = """
    def cnn():
        layers = (m for n in (3, 8) for m in (nn.Conv2d(n, 8, 3), nn.BatchNorm2d(8, momentum=1)))
        return nn.Sequential(*layers)
    pictures = nn.functional.interpolate(torch.rand(8, 3, 4, 4), 32, mode="bilinear")
    def normalised(x): return (x - 0.5) / 0.2
    trained, model = cnn(), cnn()
    trained({training})
    torch.save(trained.state_dict(), "w.pt")
    model.load_state_dict(torch.load("w.pt"))
    model.eval()({given})
"""


@pytest.mark.parametrize(
    ("training", "given", "is_far"),
    [
        ("normalised(pictures)", "pictures", True),
        ("pictures", "pictures * 255", True),
        ("pictures * 255", "pictures", True),
        ("pictures * 2048 - 1024", "pictures", True),
        ("pictures * 2048 - 1024", "pictures * 2048 - 1024", False),
        ("normalised(pictures)", "normalised(pictures[:1] * 0.1 + 0.4)", False),
        ("pictures", "pictures[:1] * 0.1 + 0.4", False),
        ("normalised(pictures)", "torch.rand(1, 3, 32, 32)", False),
        ("pictures * 255", "torch.zeros(1, 3, 32, 32)", False),
    ],
)
def test_an_input_of_another_scale(job, training, given, is_far):
    program = job(CNN.format(training=training, given=given)).watched()
    assert program.found == [("far-from-training", "warning")] * is_far
    assert not is_far or program.facts.layer == "1"


RESUME = """
    from copy import deepcopy
    def make():
        model = nn.Linear(2, 1)
        optimizer = torch.optim.Adam(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [4])
    def train(epochs):
        for epoch in epochs:
            model(torch.ones(2)).sum().backward(), optimizer.step(), scheduler.step()
            torch.save(dict(model=model.state_dict(), optimizer=optimizer.state_dict(),
                            scheduler=scheduler.state_dict(), epoch=epoch), "last.pt")
    model, optimizer, scheduler = make()
"""
WEIGHTS = "saved = torch.load('last.pt'); model.load_state_dict(saved['model']); "
OPTIMIZER = "optimizer.load_state_dict(saved['optimizer']); "
SCHEDULER = "scheduler.load_state_dict(saved['scheduler']); "


@pytest.mark.parametrize(
    ("code", "kind", "state"),
    [
        (f"{WEIGHTS}{OPTIMIZER}{SCHEDULER}train([3])", None, None),
        (f"{WEIGHTS}{OPTIMIZER}scheduler.last_epoch = 3; train([3])", None, None),
        (f"{WEIGHTS}train([0, 1])", None, None),
        (f"{WEIGHTS}{OPTIMIZER}train([3])", "starts-afresh", "MultiStepLR"),
        (f"{WEIGHTS}train([3])", "starts-afresh", "optimizer"),
        (f"model = make()[0]; {WEIGHTS}train([0])", "owns-other-weights", None),
        (
            "train([0]); a = model.state_dict(); train([1]); model.load_state_dict(a)",
            "kept-without-a-copy",
            None,
        ),
        ("train([0]); a = model.state_dict(); model.load_state_dict(a)", None, None),
        (
            "train([0]); a = deepcopy(model.state_dict()); train([1]); model.load_state_dict(a)",
            None,
            None,
        ),
    ],
)
def test_training_that_goes_on(job, code, kind, state):
    job(f"{RESUME}    train([0, 1, 2])").alone()
    findings = job(f"{RESUME}    {code}").watched().report.findings
    found = [(f.facts.kind(), getattr(f.facts, "state", None)) for f in findings]
    assert found == ([(kind, state)] if kind else [])


@pytest.mark.parametrize(
    ("is_old", "argument", "found"),
    [(True, "", ["changed-default"]), (False, "", []), (True, ", align_corners=False", [])],
)
@pytest.mark.filterwarnings("always")
def test_a_default_that_has_changed(job, is_old, argument, found):
    program = job(f"""
        class Warp(nn.Conv2d):
            def forward(self, x):
                return nn.functional.grid_sample(x, torch.zeros(1, 2, 2, 2){argument})
        state = Warp(1, 1, 1).state_dict()
        torch.save(state, "w.pt", _use_new_zipfile_serialization={not is_old})
        model = Warp(1, 1, 1)
        model.load_state_dict(torch.load("w.pt"))
        model(torch.ones(1, 1, 2, 2))""").watched()
    assert [rule for rule, _ in program.found] == found


@pytest.mark.parametrize(
    ("change", "is_fault"),
    [
        ("id2label={0: 'b', 1: 'a'}", True),
        ("num_attention_heads=2", True),
        ("id2label={0: 'no', 1: 'yes'}, hidden_dropout_prob=0.5", False),
    ],
)
def test_a_config_that_differs_from_the_folders(job, change, is_fault):
    program = job(f"""
        from transformers import BertConfig, BertForSequenceClassification as Bert
        sizes = dict(hidden_size=8, num_attention_heads=1, intermediate_size=8, vocab_size=9)
        config = BertConfig(num_hidden_layers=1, id2label={{0: "a", 1: "b"}}, **sizes)
        Bert(config).save_pretrained("m")
        Bert.from_pretrained("m", {change})(torch.ones(1, 2, dtype=torch.long))""").watched()
    assert program.found == [("other-companion", "warning")] * is_fault


@pytest.mark.parametrize(
    ("count", "step", "is_fault"), [(0, 1, True), (9999, 1, False), (0, 0, False)]
)
def test_a_normaliser_that_starts_empty_and_learns(job, count, step, is_fault):
    program = job(f"""
        class RunningMeanStd:
            pass
        statistics, model = RunningMeanStd(), nn.Linear(3, 1)
        statistics.mean, statistics.count = torch.zeros(3), {count}
        torch.save(nn.Linear(3, 1).state_dict(), "w.pt")
        model.load_state_dict(torch.load("w.pt"))
        for _ in range(3):
            statistics.count += {step}
            model(torch.ones(3) - statistics.mean)""").watched()
    assert program.found == [("other-companion", "warning")] * is_fault


@pytest.mark.parametrize(
    ("container", "afterwards", "is_random"),
    [
        ("list", "", True),
        ("nn.ModuleList", "", False),
        ("list", "model.steps[0].load_state_dict(trained.steps[0].state_dict())", False),
        ("list", "model.steps[0].requires_grad_(False)", False),
    ],
)
def test_layers_in_a_plain_list(job, container, afterwards, is_random):
    program = job(f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.steps, self.out = {container}([nn.Linear(4, 4)]), nn.Linear(4, 2)
            def forward(self, x):
                return self.out(self.steps[0](x))
        trained, model = Net(), Net().eval()
        for weight in trained.steps[0].parameters():
            weight.data += 1
        torch.save(trained.state_dict(), "w.pt")
        model.load_state_dict(torch.load("w.pt"))
        {afterwards}
        model(torch.ones(4))
    """).watched(ignore="unregistered-layers")
    assert program.found == [("unsaved-state", "warning")] * is_random


@pytest.mark.parametrize(("mean", "is_fault"), [(0.5, True), (0.481, False)])
def test_pictures_normalised_otherwise_than_the_folder_says(job, mean, is_fault):
    program = job(f"""
        import json, transformers as t
        config = t.ResNetConfig(embedding_size=2, hidden_sizes=[4], depths=[1])
        t.ResNetModel(config).save_pretrained("m")
        with open("m/preprocessor_config.json", "w") as file:
            json.dump(dict(do_normalize=True, image_mean=[0.48] * 3), file)
        processor = t.ImageProcessingMixin(do_normalize=True, image_mean=[{mean}] * 3)
        t.ResNetModel.from_pretrained("m")(torch.zeros(1, 3, 8, 8))""").watched()
    assert program.found == [("other-companion", "warning")] * is_fault


@pytest.mark.parametrize("mode", ["cls", "mean"])
def test_another_pooling_than_the_folders(job, mode):
    program = job(f"""
        import os, transformers as t
        from sentence_transformers.models import Pooling
        sizes = dict(hidden_size=8, num_attention_heads=1, intermediate_size=8, vocab_size=9)
        t.BertModel(t.BertConfig(num_hidden_layers=1, **sizes)).save_pretrained("m")
        os.mkdir("m/1_Pooling")
        with open("m/1_Pooling/config.json", "w") as file:
            file.write('{{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}}')
        model = nn.ModuleList([t.BertModel.from_pretrained("m"), Pooling(8, "{mode}")])
        model[0](torch.ones(1, 2, dtype=torch.long))""").watched()
    assert program.found == [("other-companion", "warning")] * (mode != "cls")


@pytest.mark.parametrize(("updates", "restores"), [(1, False), (1, True), (0, False)])
def test_an_average_that_starts_afresh(job, updates, restores):
    program = job(f"""
        def make():
            model = nn.Linear(2, 2)
            parts = model, torch.optim.Adam(model.parameters())
            return dict(zip("moa", (*parts, torch.optim.swa_utils.AveragedModel(model))))
        def step(parts, updates):
            parts["m"](torch.ones(2)).sum().backward(), parts["o"].step()
            updates and parts["a"].update_parameters(parts["m"])
        step(old := make(), {updates})
        torch.save({{name: part.state_dict() for name, part in old.items()}}, "last.pt")
        new, saved = make(), torch.load("last.pt")
        for name in "moa"[: 2 + {restores}]:
            new[name].load_state_dict(saved[name])
        step(new, 1)""").watched()
    found = [(f.facts.state, f.facts.entry) for f in program.report.findings]
    assert found == [("AveragedModel", "a")] * (updates and not restores)


def test_a_language_models_loss_on_its_input_is_that_of_transformers():
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=20)
    model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.arange(18)[None]
    assert loss_in(model, model(ids), ids) == pytest.approx(model(ids, labels=ids).loss.item())
