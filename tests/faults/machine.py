"""Disks that fill, cables that are pulled and clocks that are wrong. The first two need a privileged user."""

import errno
import ipaddress
import secrets
import subprocess
from functools import partial

import pytest

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import CondaForge

_TEST_NETWORK = ipaddress.ip_network("198.18.0.0/15")  # reserved for tests of networks


def _run(*words):
    subprocess.run([*map(str, words)], check=True, capture_output=True, text=True)


def _try_to_run(*words):
    """Returns why the command failed, or None if it succeeded."""
    try:
        _run(*words)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"{words[0]} is refused here: {getattr(error, 'stderr', error)}"
    return None


class Disk:
    """A small tmpfs. Where mounting is refused it is a plain folder, and filling it skips the test."""

    def __init__(self, folder, megabytes, stack):
        folder.mkdir()
        self.folder = folder
        self._ballast = folder / "ballast"
        self._skip_reason = _try_to_run("mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", folder)
        if not self._skip_reason:
            stack.callback(_run, "umount", "--lazy", folder)

    def fill(self):
        if self._skip_reason:
            pytest.skip(self._skip_reason)
        with self._ballast.open("wb", buffering=0) as ballast, pytest.raises(OSError) as full:
            while True:
                ballast.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        self._ballast.unlink()


class Cable:
    """A link to a network namespace, in which commands that start with `prefix` run. `address` is our end.

    Where namespaces are refused, everything runs on loopback, and pulling the cable skips the test.
    """

    def __init__(self, stack):
        name = f"arbor{secrets.token_hex(4)}"
        self._name = name
        self.address = "127.0.0.1"
        self.prefix = ()
        self._skip_reason = _try_to_run("ip", "netns", "add", name)
        if self._skip_reason:
            return
        stack.callback(_run, "ip", "netns", "delete", name)
        self._skip_reason = _try_to_run("ip", "link", "add", name, "type", "veth", "peer", "name", "far", "netns", name)
        if self._skip_reason:
            return
        stack.callback(_run, "ip", "link", "delete", name)
        self._connect()

    def _connect(self):
        subnet = _TEST_NETWORK[4 * secrets.randbelow(_TEST_NETWORK.num_addresses // 4)]  # a random /30
        self.address = str(subnet + 1)
        self.prefix = ("ip", "netns", "exec", self._name)
        _run("ip", "address", "add", f"{subnet + 1}/30", "dev", self._name)
        _run("ip", "link", "set", self._name, "up")
        _run("ip", "-n", self._name, "address", "add", f"{subnet + 2}/30", "dev", "far")
        _run("ip", "-n", self._name, "link", "set", "lo", "up")
        self.plug()

    def pull(self):
        """Takes the far end down. Ours keeps its route, so that no packet looks for another way out."""
        if self._skip_reason:
            pytest.skip(self._skip_reason)
        _run("ip", "-n", self._name, "link", "set", "far", "down")

    def plug(self):
        _run("ip", "-n", self._name, "link", "set", "far", "up")


class Clock:
    """A wrong wall clock, by libfaketime, for the processes that have `env`.

    Their TLS sees it too. Python's `time.sleep` fails under it.
    """

    def __init__(self, file, hours):
        folder = cache.root() / "programs" / "libfaketime"
        unpack = partial(CondaForge("libfaketime").unpack, final=folder)
        self._file = file
        self.env = {
            "LD_PRELOAD": cache.ensure(folder, "lib/faketime/libfaketimeMT.so.1", unpack),
            "FAKETIME_TIMESTAMP_FILE": file,
            "FAKETIME_NO_CACHE": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
            "FAKETIME_WAIT_MS": 5,  # or a thread that waits for the GIL spins, as its timeout ends at once
        }
        self.skew(hours)

    def skew(self, hours):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{hours:+}h\n")
        draft.replace(self._file)
