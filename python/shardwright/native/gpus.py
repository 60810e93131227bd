"""The GPUs of this machine."""

import json

from shardwright.native.runtime_library import api, call_for_text

_OLDEST_CAPABILITY = 80


def architectures_at_hand() -> list[str]:
    """Those of the visible GPUs that the CUDA back end supports; empty if there is none."""
    capabilities = json.loads(call_for_text(api().swListGpuCapabilities))
    return [f"sm_{number}" for number in capabilities if number >= _OLDEST_CAPABILITY]
