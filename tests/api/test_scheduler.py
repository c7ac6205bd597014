"""A Dask cluster of real worker processes, on loopback."""

import os
import socket
import sys

import distributed
import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.diagnosis import spread
from tests.support.files import flip_bit, offset_of, save, save_sharded, transposed, weights
from tests.support.judge import problems


def test_a_cluster_gives_the_same_report_although_a_worker_is_killed(tmp_path):
    state = weights() | {"nan": torch.tensor([float("nan")])}
    for number in range(6):
        save(transposed(), f"runs/{number}.pt")
    save_sharded(state, "runs/model", ".bin")
    flip_bit(save(state, "runs/flipped.pt"), offset_of("runs/flipped.pt", state["layers.1.weight"]))
    marker = str(tmp_path / "killed")

    def die_on_opening_one_file():
        def hook(event, arguments):
            if (
                event == "open"
                and str(arguments[0]).endswith("3.pt")
                and not os.path.exists(marker)
            ):
                os.mkdir(marker)
                os.kill(os.getpid(), 9)

        sys.addaudithook(hook)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(die_on_opening_one_file)
        report = doctor.check("runs", scheduler=cluster.scheduler_address)
    assert os.path.exists(marker)
    assert report == doctor.check("runs")
    assert set(problems(report)) == {"non-contiguous", "non-finite", "checksum-mismatch"}


def test_no_scheduler_is_no_silent_fallback(monkeypatch):
    monkeypatch.setattr(spread, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(doctor.DoctorError, match="No Dask scheduler answers"):
            doctor.check(save(weights()), scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
