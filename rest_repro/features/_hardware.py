"""What this machine has, found without torch."""

import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def nvidia_gpus() -> list[str]:
    """Each GPU's name and driver version as the driver gives them, whether or not torch can use it."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL, timeout=20).splitlines()
    return []


@cache
def processor() -> list[str]:
    with suppress(OSError):
        return re.findall(r"model name.*", Path("/proc/cpuinfo").read_text())[:1]
    return [platform.machine(), platform.processor()]
