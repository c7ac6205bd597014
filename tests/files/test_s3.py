"""An S3-compatible server on loopback."""

import io

import fsspec
import pytest
import torch
from moto.server import ThreadedMotoServer

import checkpoint_doctor as doctor
from checkpoint_doctor.diagnosis import outcome
from tests.support.files import save, saved_bytes, transposed, weights
from tests.support.judge import assert_same, assert_same_tensors, problems


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "key": "test",
        "secret": "test",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", options)
        system = fsspec.filesystem("s3", use_listings_cache=False)
        system.mkdir("bucket")
        yield system
    server.stop()


def test_a_file_is_checked_and_repaired_in_a_bucket(store):
    state = transposed()
    store.pipe("bucket/run/last é.pt", saved_bytes(state))
    store.pipe("bucket/run/notes.txt", b"hello")
    report = doctor.check("s3://bucket/run")
    assert [file.path for file in report.files] == ["s3://bucket/run/last é.pt"]
    assert problems(report) == ["non-contiguous"]

    assert doctor.fix("s3://bucket/run/last é.pt", "s3://bucket/run/fixed.pt").ok
    assert_same(state, torch.load(io.BytesIO(store.cat("bucket/run/fixed.pt"))))
    with pytest.raises(doctor.DoctorError, match="--force"):
        doctor.fix("s3://bucket/run/last é.pt", "s3://bucket/run/fixed.pt")


def test_a_remote_output_appears_only_when_it_is_proved(store, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(outcome, "departures_from_plan", interrupt)
    with pytest.raises(KeyboardInterrupt):
        doctor.fix(save(transposed()), "s3://bucket/half/out.pt")
    assert store.find("bucket/half") == []


def test_shards_go_to_a_bucket_and_come_back(store):
    state = weights()
    assert doctor.fix(save(state), "s3://bucket/shards", max_shard_size=600, to="safetensors").ok
    assert len(store.find("bucket/shards")) == 4
    assert doctor.fix("s3://bucket/shards", "merged.pt").ok
    assert_same_tensors(state, torch.load("merged.pt"))


def test_a_file_that_was_replaced_is_read_anew(store):
    store.pipe("bucket/live/last.pt", saved_bytes(weights(1)))
    assert doctor.check("s3://bucket/live").ok
    store.pipe("bucket/live/last.pt", saved_bytes(weights(9)))
    assert doctor.check("s3://bucket/live").ok


def test_force_leaves_no_old_weights_for_a_loader_to_prefer(store):
    for name in ("model.safetensors", "model.fp16.safetensors", "README.md"):
        store.pipe(f"bucket/again/{name}", b"old")
    options = {"max_shard_size": 600, "to": "safetensors", "force": True}
    assert doctor.fix(save(weights(2)), "s3://bucket/again", **options).ok
    assert sorted(path.rpartition("/")[2] for path in store.find("bucket/again")) == [
        "README.md",
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
        "model.fp16.safetensors",
        "model.safetensors.bak",
        "model.safetensors.index.json",
    ]
    for folder in ("s3://bucket/again", "s3://bucket/new/"):
        with pytest.raises(doctor.DoctorError, match="is a folder"):
            doctor.fix("in.pt", folder, force=True)


def test_a_hash_sign_is_part_of_a_key(store):
    store.pipe("bucket/run#1/last.pt", saved_bytes(weights()))
    assert [f.path for f in doctor.check("s3://bucket/run#1").files] == [
        "s3://bucket/run#1/last.pt"
    ]
