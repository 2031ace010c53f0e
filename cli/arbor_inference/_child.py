"""The `arbor` command, interrupted when its standard input closes: the program that started it may have been killed."""

import os
import signal
import threading

from arbor_cli.main import main


def _interrupt_when_orphaned() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_interrupt_when_orphaned, daemon=True).start()
    main()
