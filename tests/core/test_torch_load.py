from torch._weights_only_unpickler import _get_allowed_globals

from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS


def test_our_list_of_default_globals_is_torchs():
    since_2_14 = {"torch.bcomplex32"}
    assert set(_get_allowed_globals()) | since_2_14 == DEFAULT_GLOBALS
