from torch._weights_only_unpickler import _get_allowed_globals

from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS


def test_our_list_of_default_globals_is_torchs():
    assert set(_get_allowed_globals()) == DEFAULT_GLOBALS
