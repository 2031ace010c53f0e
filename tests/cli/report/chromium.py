"""A browser for the tests: the one on PATH, or else Debian's, unpacked into the user's cache without root."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from arbor_cli.local.programs import cache
from arbor_cli.local.programs.sources import APT_CONFIG

# Its libraries and fonts lie beside it, and not where the system would look.
LAUNCHER = """\
#!/bin/sh
root=$(dirname "$0")
LD_LIBRARY_PATH=$(printf %s: "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-* "$root"/usr/lib/*/pulseaudio)
export LD_LIBRARY_PATH="$LD_LIBRARY_PATH$root/usr/lib/chromium" FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
"""
FONTS = """\
<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
"""


def find():
    installed = shutil.which("chromium") or shutil.which("google-chrome")
    return installed or cache.ensure(cache.root() / "programs" / "chromium", "chromium", _unpack)


def _unpack(draft):
    with TemporaryDirectory() as state:
        for package in _download(Path(state), "chromium", "fonts-liberation", "fonts-dejavu-core"):
            subprocess.run(["dpkg", "-x", package, draft], check=True)
    (draft / "fonts.conf").write_text(FONTS)
    (draft / "chromium").write_text(LAUNCHER)
    (draft / "chromium").chmod(0o755)
    subprocess.run([draft / "chromium", "--version"], check=True)


def _download(state, *packages):
    """With whatever they need that the system lacks."""
    for folder in ("lists/partial", "cache/archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "apt.conf").write_text(APT_CONFIG.format(state=state))
    apt = ["apt-get", "-qq", "-c", state / "apt.conf", "-o", "Debug::NoLocking=1"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *packages], check=True)
    return list(state.glob("cache/archives/*.deb"))
