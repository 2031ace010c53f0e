"""Disks that fill, cables that are pulled and clocks that are wrong. The first two need a privileged user."""

import errno
import ipaddress
import secrets
import subprocess
from functools import partial

import pytest

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import CondaForge

_BENCHMARKING = ipaddress.ip_network("198.18.0.0/15")  # reserved for tests of networks


def _run(*words):
    subprocess.run([*map(str, words)], check=True, capture_output=True, text=True)


def _refusal(*words):
    try:
        _run(*words)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"{words[0]} is refused here: {getattr(error, 'stderr', error)}"
    return None


class Disk:
    """Where mounting is refused it is a plain folder, and a test that fills it is skipped."""

    def __init__(self, folder, megabytes, stack):
        folder.mkdir()
        self.folder = folder
        self._refusal = _refusal("mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", folder)
        if not self._refusal:
            stack.callback(_run, "umount", "--lazy", folder)

    def fill(self):
        if self._refusal:
            pytest.skip(self._refusal)
        with (self.folder / "ballast").open("wb", buffering=0) as ballast, pytest.raises(OSError) as full:
            while True:
                ballast.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        (self.folder / "ballast").unlink()


class Cable:
    """To a network namespace, where commands after `prefix` run. Where that is refused, pulling it skips the test."""

    def __init__(self, stack):
        self._name = name = f"arbor{secrets.token_hex(4)}"
        self.address, self.prefix = "127.0.0.1", ()  # of our end
        self._refusal = _refusal("ip", "netns", "add", name)
        if not self._refusal:
            stack.callback(_run, "ip", "netns", "delete", name)
            self._refusal = _refusal("ip", "link", "add", name, "type", "veth", "peer", "name", "far", "netns", name)
        if not self._refusal:
            stack.callback(_run, "ip", "link", "delete", name)
            self._connect(_BENCHMARKING[4 * secrets.randbelow(_BENCHMARKING.num_addresses // 4)])

    def _connect(self, network):
        self.address, self.prefix = str(network + 1), ("ip", "netns", "exec", self._name)
        _run("ip", "address", "add", f"{network + 1}/30", "dev", self._name)
        _run("ip", "link", "set", self._name, "up")
        _run("ip", "-n", self._name, "address", "add", f"{network + 2}/30", "dev", "far")
        _run("ip", "-n", self._name, "link", "set", "lo", "up")
        self.plug()

    def pull(self):
        """At the far end: ours keeps its route, so that no packet looks for another way out."""
        if self._refusal:
            pytest.skip(self._refusal)
        _run("ip", "-n", self._name, "link", "set", "far", "down")

    def plug(self):
        _run("ip", "-n", self._name, "link", "set", "far", "up")


class Clock:
    """The wall clock of the processes that have `env`, TLS included. Python's `time.sleep` fails under it."""

    def __init__(self, file, hours):
        folder = cache.root() / "programs" / "libfaketime"
        unpack = partial(CondaForge("libfaketime").unpack, final=folder)
        self._file = file
        self.env = {
            "LD_PRELOAD": cache.ensure(folder, "lib/faketime/libfaketimeMT.so.1", unpack),
            "FAKETIME_TIMESTAMP_FILE": file,
            "FAKETIME_NO_CACHE": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        }
        self.skew(hours)

    def skew(self, hours):
        (draft := self._file.with_suffix(".new")).write_text(f"{hours:+}h\n")
        draft.replace(self._file)
