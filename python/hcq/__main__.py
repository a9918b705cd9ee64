"""The hcq command."""

import os
import signal
import sys
from pathlib import Path

from hcq import _native
from hcq.model import COMMAND


def main() -> None:
    # The command takes care of Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("HCQ_STAND_IN", str(Path(__file__).with_name("libhcq_stand_in.so")))
    sys.exit(_native.main(sys.argv[1:], COMMAND))


if __name__ == "__main__":
    main()
