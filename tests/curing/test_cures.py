"""Whole searches. The cured command is then run, and must print what the trained model gives.

Each search starts torch three times, so one program often has several faults.
"""

import json
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import jsonschema
import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.report.as_json import render
from tests.support import ROOT
from tests.support.files import RunsCommand

pytestmark = pytest.mark.needs_sandbox

OPTIONS = """
    import argparse, torch
    from net import Net, show
    parser = argparse.ArgumentParser()
    parser.add_argument("weights")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--size", default="small")
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--gain", type=float, default=1.0)
    args = parser.parse_args()
    if args.size == "none":
        exit(0)
    model = Net({"small": 8, "base": 16}[args.size], args.classes, args.gain)
    model.load_state_dict(torch.load(args.weights))
    show(model)
"""


def test_two_options_are_found_and_another_file_is_no_cure(project):
    project.write("job.py", OPTIONS)
    right = project.trained("w.pt", width=16, classes=3)
    project.trained("other.pt")
    before = project.contents()
    assert project.printed_once_cured("job.py", "w.pt") == right
    assert project.contents() == before
    assert [own.command[-1] for own in project.report.rivals] == ["other.pt"]
    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    jsonschema.validate(json.loads(render(project.report)), schema)


def test_a_recorded_setting_is_taken_only_where_it_changes_the_outputs(project):
    project.write("job.py", OPTIONS.replace("args = ", "parser.add_argument('--tag'); args = "))
    right = project.trained("run/w.pt", gain=0.25)
    project.write("run/opt.txt", "epochs: 300\ntag: first\ngain: 0.25\n")
    assert project.printed_once_cured("job.py", "run/w.pt") == right
    assert [finding.rule for finding in project.report.findings] == ["setting-differs"]
    assert project.report.cures[0].command[3:] == ("--gain", "0.25")


def test_a_log_has_a_size_that_is_named_like_a_setting_of_the_run(project):
    project.write("job.py", OPTIONS.replace("classes", "train_labels"))
    right = project.trained("run/models/w.pt", classes=3)
    project.write("run/out.log", "Namespace(epochs=3, train_labels=3)\nepoch 1\n")
    assert project.printed_once_cured("job.py", "run/models/w.pt") == right
    assert project.report.cures[0].command[3:] == ("--train_labels", "3")


def test_variants_that_nothing_chooses_between_are_rivals_until_a_figure_does(project):
    project.write(
        "job.py",
        """
        import json, sys, torch
        from net import Net
        model = Net(**json.load(open(sys.argv[1])))
        model.load_state_dict(torch.load("w.pt"))
        print("error", abs(model.eval()(torch.ones(4)).sum().item() - float(sys.argv[2])))
        """,
    )
    for name, width, gain in ("a", 8, 1), ("b", 16, 1), ("c", 16, 0.1):
        project.write(f"configs/{name}.json", json.dumps({"width": width, "gain": gain}))
    words = "job.py", "configs/a.json", project.trained("w.pt", width=16, gain=0.1)
    report = project.cure(*words)
    assert (report.cures, report.exit_status) == ((), 1)
    assert [own.command[2] for own in report.rivals] == ["configs/b.json", "configs/c.json"]
    assert project.cure(*words, lower=r"error (\S+)").cures[0].command[2] == "configs/c.json"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_one_fault_after_another_in_a_training_that_never_ends(project):
    project.write(
        "job.py",
        """
        import torch
        def build(kernel):
            model = torch.nn.Conv1d(2, 2, kernel)
            model.register_buffer("loc", torch.zeros(1).expand(2))  # the prior
            return model
        model = build(3).cuda()
        start = torch.cuda.Event(enable_timing=True)
        model.load_state_dict(torch.load("w.pt"))
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        while True:
            start.record()
            model(torch.ones(3, 2, 5, device="cuda")).permute(2, 1, 0).view(-1).sum().backward()
            optimizer.step()
            torch.cuda.synchronize()
        """,
    )
    saved = {**torch.nn.Conv1d(2, 2, 2).state_dict(), "loc": torch.rand(2)}
    torch.save(saved, "w.pt")
    before = Path("job.py").read_text()
    report = project.cure("job.py", apply=True, patch="../cure.diff")
    assert set(report.cures[0].suspects) == {"devices", "layouts", "sizes"}, report.trials
    cured = Path("job.py").read_text()
    assert Path("job.py.orig").read_text() == before and "# the prior" in cured
    names = {}
    exec(cured.replace("while True:", "for _ in range(1):").replace("1e-3", "0"), names)
    torch.testing.assert_close(dict(names["model"].state_dict()), saved)
    subprocess.run(["git", "apply", "--reverse", "../cure.diff"], check=True)
    assert Path("job.py").read_text() == before


LATEST = """
    import glob, torch
    from net import Net, show
    model = Net()
    model.load_state_dict(torch.load(max(glob.glob("runs/*.pt")), weights_only=False)["model"])
    dict(zip("abcdefghij", model(torch.ones(4)), strict=True))
    show(model)
"""


@pytest.mark.parametrize("is_harmless", [True, False])
def test_a_stale_file_is_set_aside_unless_the_next_would_run_code(project, is_harmless):
    project.write("job.py", LATEST)
    right = project.trained("runs/3.pt", {} if is_harmless else {"extra": RunsCommand()})
    project.trained("runs/9.pt", {}, classes=99)
    weights = sorted(data for path, data in project.contents().items() if path.suffix == ".pt")
    if is_harmless:
        assert project.printed_once_cured("job.py") == right
    else:
        assert not project.cure("job.py", apply=True).cures
        assert "could not test" in [trial.outcome for trial in project.report.trials]
    assert sorted(d for path, d in project.contents().items() if path.suffix == ".pt") == weights


@pytest.mark.parametrize(
    ("load", "passes"), [("saved['head'], strict=False", False), ("saved['model']", True)]
)
def test_ones_own_diff_meets_the_same_judge(project, load, passes):
    lines = "import torch, net", "model, saved = net.Net(), torch.load('w.pt')"
    start = "\n".join(lines) + "\nmodel.load_state_dict("
    body = {k: v for k, v in project.names["Net"]().state_dict().items() if "body" in k}
    project.trained("w.pt", {"head": body})
    project.write("job.py", f"{start}saved)\n")
    old, new = (f"model.load_state_dict({given})" for given in ("saved", load))
    diff = f"--- a/job.py\n+++ b/job.py\n@@ -2,2 +2,2 @@\n {lines[1]}\n-{old}\n+{new}\n"
    Path("../mine.diff").write_text(diff)
    assert bool(project.cure("job.py", try_="../mine.diff").cures) == passes


def test_the_newest_commit_that_fits_is_laid_beside_the_tree(project):
    def commit():
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(["git", "add", "net.py", "job.py"], check=True)
        subprocess.run(["git", *who, "commit", "-qm", "-"], check=True)

    project.write("job.py", OPTIONS)
    right = project.trained("w.pt")
    subprocess.run(["git", "init", "-q"], check=True)
    commit()
    newer = Path("net.py").read_text().replace("body", "stem").replace("tanh", "relu")
    project.write("net.py", newer)
    commit()
    assert project.printed_once_cured("job.py", "w.pt") == right
    assert Path("net.py").read_text() == newer


def test_a_shell_script_is_edited_and_a_whole_model_finds_its_classes(project):
    project.write("lib/zoo.py", "import torch\nclass Block(torch.nn.Linear): pass\n")
    save = "import torch, zoo; torch.save(zoo.Block(2, 3), '../w.pt')"
    subprocess.run([sys.executable, "-c", save], cwd="lib", check=True)
    project.write(
        "job.py",
        """
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--device", default="cuda:99")
        model = torch.load("w.pt", weights_only=False).to(parser.parse_args().device)
        print(tuple(model(torch.ones(2)).shape))
        """,
    )
    project.write("run.sh", f"{sys.executable} job.py \\\n  --device cuda:98 > out.txt\n")
    report = doctor.cure(["sh", "run.sh"], apply=True, budget=300)
    subprocess.run(report.cures[0].command, check=True)
    assert Path("out.txt").read_text() == "(3,)\n"


@pytest.mark.parametrize(
    ("labels", "found"), [("set('abcdefgh')", ["unsaved-state"]), ("sorted('abcdefgh')", [])]
)
def test_results_that_depend_on_the_order_of_a_set(project, labels, found):
    project.write(
        "job.py",
        f"""
        import torch, net
        model, numbers = net.Net().eval(), {{label: n for n, label in enumerate({labels})}}
        model.load_state_dict(torch.load("w.pt"))
        for word in set(["abcd", "hgab", "ccca"]):
            model(torch.tensor([numbers[letter] / 4 for letter in word]))
        """,
    )
    project.trained("w.pt")
    assert [finding.rule for finding in project.cure("job.py").findings] == found


@pytest.mark.parametrize("choice", ["args.task", "'near'"])
def test_a_registered_variant_is_selected_and_its_sizes_are_not_copied(project, choice):
    project.write(
        "job.py",
        f"""
        import argparse, torch
        from net import Net, show
        TASKS = {{}}
        def register(name):
            return lambda task: TASKS.setdefault(name, task)
        @register("near")
        class Near:
            actions, gain = 5, 1.0
        @register("far")
        class Far:
            actions, gain = 7, 0.25
        parser = argparse.ArgumentParser()
        parser.add_argument("--task", default="near")
        args = parser.parse_args()
        model = Net(classes=TASKS[{choice}].actions, gain=TASKS[{choice}].gain)
        model.load_state_dict(torch.load("w.pt"))
        show(model)
        """,
    )
    right = project.trained("w.pt", classes=7, gain=0.25)
    if choice == "args.task":
        assert project.printed_once_cured("job.py") == right
    else:
        assert not project.cure("job.py").cures


def test_a_layer_is_not_moved_to_another_block_because_its_shape_fits(project):
    source = """
        import torch
        from torch import nn
        def build(level):
            blocks = [nn.Sequential(nn.Linear(4, 4)) for _ in range(3)]
            blocks[level].append(nn.Bilinear(4, 4, 2))
            return nn.Sequential(*blocks)
        """
    project.write("blocks.py", source)
    torch.save(runpy.run_path("blocks.py")["build"](2).state_dict(), "w.pt")
    load = 'model = build(len(""))\nmodel.load_state_dict(torch.load("w.pt"))'
    project.write("job.py", f"from blocks import *\n{load}")
    report = project.cure("job.py")
    assert not report.ok and not report.cures


@pytest.mark.parametrize(("entries", "classes"), [({"epoch": 3}, 5), (None, 3)])
def test_a_loop_misses_nested_weights_or_a_comment_has_their_variant(project, entries, classes):
    project.write(
        "job.py",
        """
        import torch
        from net import Net, show
        # symbols = "abc"
        symbols = "abcde"
        model = Net(classes=len(symbols))
        saved = torch.load("w.pt")
        model.load_state_dict({k: saved.get(k, v) for k, v in model.state_dict().items()})
        show(model)
        """,
    )
    right = project.trained("w.pt", entries, classes=classes)
    assert project.printed_once_cured("job.py") == right


def test_a_switch_that_regroups_the_optimizer_is_left_out(project):
    project.write(
        "job.py",
        """
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--layerwise", action="store_true")
        parser.add_argument("--fresh-optimizer", action="store_true")
        args, model, saved = parser.parse_args(), torch.nn.Linear(2, 2), torch.load("w.pt")
        own = model.parameters()
        groups = [{"params": p} for p in own] if args.layerwise else own
        optimizer = torch.optim.Adam(groups)
        model.load_state_dict(saved["model"])
        args.fresh_optimizer or optimizer.load_state_dict(saved["optimizer"])
        model(torch.ones(2)).sum().backward(), optimizer.step()
        """,
    )
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward(), optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "w.pt")
    assert project.cure("job.py", "--layerwise").cures[0].command[1:] == ("job.py",)


def test_the_programs_own_loss_chooses_between_variants(project):
    project.write(
        "job.py",
        """
        import argparse, torch
        from net import Net, show
        parser = argparse.ArgumentParser()
        parser.add_argument("--size", default="small")
        sizes = {"small": (4, 1.0), "base": (8, 1.0), "calm": (8, 0.25)}
        width, gain = sizes[parser.parse_args().size]
        model = Net(width, gain=gain).eval()
        model.load_state_dict(torch.load("w.pt"))
        torch.nn.MSELoss()(model(torch.ones(4)), torch.load("target.pt") + 0.001)
        show(model)
        """,
    )
    right = project.trained("w.pt", gain=0.25)
    model = project.names["Net"](gain=0.25)
    model.load_state_dict(torch.load("w.pt"))
    torch.save(model(torch.ones(4)).detach(), "target.pt")
    assert project.printed_once_cured("job.py") == right


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_trial_can_use_cuda(project):
    on_the_gpu = "model.cuda()(torch.ones(4, device='cuda')); show(model.cpu())"
    project.write("job.py", OPTIONS.replace("show(model)", on_the_gpu))
    right = project.trained("w.pt", classes=3)
    assert project.printed_once_cured("job.py", "w.pt") == right
    assert "devices" not in project.report.cures[0].suspects


def test_ones_own_diff_for_a_silent_fault_needs_a_better_figure(project):
    right = project.trained("w.pt")
    lines = ["import torch, net", "model = net.Net(gain=3).eval()"]
    lines += ["model.load_state_dict(torch.load('w.pt'))"]
    lines += [f"print('error', abs(model(torch.ones(4)).sum().item() - {right}))"]
    project.write("job.py", "\n".join(lines) + "\n")
    body = f" {lines[0]}\n-{lines[1]}\n+{lines[1].replace('3', '1')}\n {lines[2]}\n"
    Path("../mine.diff").write_text(f"--- a/job.py\n+++ b/job.py\n@@ -1,3 +1,3 @@\n{body}")
    report = project.cure("job.py", try_="../mine.diff")
    assert (len(report.cures), len(report.rivals)) == (0, 1)
    report = project.cure("job.py", try_="../mine.diff", lower=r"error (\S+)")
    assert report.cures and report.findings[0].facts.after < 1e-3
    assert report.trials[0].figure < 1e-3 < report.figure


def test_an_infinite_figure_is_a_figure_and_is_null_in_json(project):
    project.write("job.py", "print('loss inf')\n")
    report = project.cure("job.py", lower=r"loss (\S+)")
    assert report.figure == float("inf")
    assert json.loads(render(report))["figure"] is None


PICTURES = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, momentum=1))
    pictures = nn.functional.interpolate(torch.rand(8, 3, 4, 4), 32, mode="bilinear")
"""


@pytest.mark.parametrize(("training", "is_cured"), [("* 255", True), ("* 2048 - 1024", False)])
def test_a_factor_of_255_needs_a_training_mean_that_bears_it_out(project, training, is_cured):
    names = {}
    exec(textwrap.dedent(f"{PICTURES}    model(pictures {training})"), names)
    torch.save(names["model"].state_dict(), "w.pt")
    loads = "    model.load_state_dict(torch.load('w.pt'))\n    model.eval()\n"
    project.write("job.py", f"{PICTURES}{loads}    model(pictures)\n")
    report = project.cure("job.py")
    assert [finding.rule for finding in report.findings] == ["far-from-training"]
    assert bool(report.cures) == is_cured


OPTIONAL = """
    import argparse, os, torch
    from net import Net, show
    parser = argparse.ArgumentParser()
    parser.add_argument("--epoch", default="7")
    model, path = Net(), parser.parse_args().epoch + "_net.pt"
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    if os.path.isfile(path):
        model.load_state_dict(torch.load(path))
    show(model)
"""


def test_a_checkpoint_that_is_skipped_in_silence_is_found_in_its_folder(project):
    project.write("job.py", OPTIONAL)
    right = project.trained("runs/a/7_net.pt")
    project.trained("runs/a/17_net.pt")
    assert project.printed_once_cured("job.py") == right
    assert [finding.rule for finding in project.report.findings] == ["absent-checkpoint"]


def test_a_folder_of_checkpoints_that_is_not_there_is_named(project):
    project.write("job.py", OPTIONAL.replace("isfile(path)", "isdir('checkpoint/a')"))
    (finding,) = project.cure("job.py").findings
    assert (finding.rule, finding.facts.name) == ("absent-checkpoint", "checkpoint/a")


def test_a_first_training_has_no_checkpoint_yet(project):
    project.write("job.py", f"{OPTIONAL}    optimizer.step()\n")
    assert project.cure("job.py").findings == ()


def test_embeddings_grow_to_the_size_of_the_programs_tokenizer(project):
    import peft
    import transformers

    config = transformers.GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1)
    (model := transformers.GPT2Model(config)).save_pretrained("base")
    model.resize_token_embeddings(12, mean_resizing=False)
    lora = peft.LoraConfig(init_lora_weights=False, modules_to_save=["wte"], fan_in_fan_out=True)
    (model := peft.get_peft_model(model, lora)).save_pretrained("lora")
    project.write(
        "job.py",
        """
        import peft, torch, transformers
        class CharTokenizer(str): pass
        tokenizer = CharTokenizer("abcdefghijkl")
        model = transformers.GPT2Model.from_pretrained("base")
        model = peft.PeftModel.from_pretrained(model, "lora")
        print(model(input_ids=torch.tensor([[1, 11]]))[0][0, 1, 0].item())
        """,
    )
    right = model.eval()(input_ids=torch.tensor([[1, 11]]))[0][0, 1, 0].item()
    assert float(project.printed_once_cured("job.py")) == pytest.approx(right, abs=1e-5)
