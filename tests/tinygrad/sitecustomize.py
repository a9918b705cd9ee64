"""Keeps tinygrad off the network and away from sudo, and gives it the installed firmware.

Python runs this file at start-up when its folder is on PYTHONPATH. No file of tinygrad's is changed.
"""

import sys
from pathlib import Path
from typing import Any

FORBIDDEN_EVENTS = {"os.system", "socket.connect", "socket.getaddrinfo", "urllib.Request"}


def refuse(event: str, arguments: tuple[Any, ...]) -> None:
    if event in FORBIDDEN_EVENTS or (event == "subprocess.Popen" and "sudo" in str(arguments[1])):
        raise PermissionError(f"{event} is blocked under the mock: {arguments}")


def installed_firmware(folder: str, name: str, _sha256: str) -> bytes:
    return Path("/lib/firmware", folder, name).read_bytes()


sys.addaudithook(refuse)

# Only now, so that the import itself is guarded too.
import tinygrad.helpers
from tinygrad.runtime.support.system import System

tinygrad.helpers.fetch_fw = installed_firmware  # type: ignore[assignment]
# It would change kernel settings through sudo, and the mocks have none.
System.write_sysfs = lambda *_, **__: None  # type: ignore[method-assign]
