import os
import shutil
import sys
from pathlib import Path

import torch

folder = Path(sys.argv[1]).resolve()
shutil.copytree(Path(__file__).resolve().parent / "project", folder, dirs_exist_ok=True)
os.chdir(folder)
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True
torch.manual_seed(9166)


def release():
    from voicefixer.restorer import VoiceFixer
    from voicefixer.tools import recording

    model = VoiceFixer(channels=1)
    optimizer = model.configure_optimizers()
    for step in range(60):
        optimizer.zero_grad()
        model.training_step(recording(step + 1, 4), step).backward()
        optimizer.step()
    state = model.state_dict()
    # The entries as version 0.0.7 of the library writes them.
    del state["f_helper.istft.ola_window"]
    state["f_helper.istft.reverse.weight"] = torch.eye(33)[1:-1].flip(0)[..., None]
    state["f_helper.istft.overlap_add.weight"] = torch.eye(64)[:, None]
    path = Path(".cache/voicefixer/analysis_module/checkpoints/epoch=15_trimed_bn.ckpt")
    path.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = {"epoch": 15, "global_step": 60, "pytorch-lightning_version": "2.0.0"}
    torch.save(checkpoint | {"state_dict": state, "hyper_parameters": dict(model.hparams)}, path)


release()
