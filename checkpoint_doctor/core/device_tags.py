"""The devices that torch.load knows by name."""

import re

# torch's own, then those that torch_xla, torch_npu, torch_musa, torch_mlu and DirectML register.
_ACCELERATOR = re.compile(r"(cuda|mps|xpu|hpu|mtia|xla|npu|musa|mlu|privateuseone)(:(0|[1-9]\d*))?")
# `torch.device` takes these as well, though no storage is ever restored to them.
_OTHER_KINDS = ("ipu", "hip", "ve", "fpga", "maia", "lazy", "vulkan")


def is_known_device(name: str) -> bool:
    kind = name.partition(":")[0]
    return is_known_tag(kind) or kind in _OTHER_KINDS


def is_known_tag(tag: str) -> bool:
    """Tell whether torch.load can restore a storage with this tag. It refuses even `cpu:0`."""
    return tag in ("cpu", "meta") or _ACCELERATOR.fullmatch(tag) is not None
