"""The tests' simulated server, with ten knobs and a start-up of two seconds. Four knobs matter, two only together."""

import sys
import time

from tests.support import server

KNOBS = {
    "--block": ["16", "8", "32", "64", "128"],
    "--streams": ["1", "2", "4"],
    "--fuse": ["off", "on"],
    "--graphs": ["off", "on"],
    "--pin": ["off", "on"],
    "--layout": ["rows", "columns", "tiles"],
    "--prefetch": ["off", "on"],
    "--pool": ["4", "2", "8"],
    "--lazy": ["off", "on"],
    "--order": ["fifo", "lifo"],
}


def speed(settings):
    given = {key: values[0] for key, values in KNOBS.items()} | settings
    block = {"8": 0.85, "16": 1, "32": 1.15, "64": 1.3, "128": 1.1}[given["--block"]]
    streams = {"1": 1, "2": 1.2, "4": 0.9}[given["--streams"]]
    fused = 1 if given["--fuse"] == "off" else 1.3 if given["--graphs"] == "on" else 1.1
    return block * streams * fused * (0.85 if given["--lazy"] == "on" else 1)


if __name__ == "__main__":
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
    sys.argv[1:] = ["--port", options.pop("--port"), "--batch", "4", "--token-ms", "30", "--noise", "0.03"]
    time.sleep(2)
    server.main(speed(options))
