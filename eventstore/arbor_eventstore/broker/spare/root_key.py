"""The spare of a home's root key. Under a key that has changed by one bit, none of the home's campaigns would show."""

import hashlib
from pathlib import Path

from arbor_eventstore.broker.spare import blocks
from arbor_eventstore.broker.spare.incidents import Incident
from arbor_eventstore.broker.spare.places import Places, read, unless_disk_is_full
from arbor_eventstore.files import write_atomically


def restore(file: Path, places: Places) -> bool:
    """Mends the key, if it differs from its spare. False if it has no sound spare."""
    checksum, _, key = read(places.spare / file.name).partition(b"\n")
    if checksum != _checksum(key):
        return False
    found = read(file)
    if found.strip() != key.strip():
        incident = Incident(places.incidents)
        incident.save(file.name, found)
        incident.note(f"{file} was damaged or missing, and has been restored from its spare")
        write_atomically(file, key, private=True)
    return True


def fits_log(public_key: str, places: Places) -> bool:
    """False if the log names root keys, and never this one."""
    is_empty = True
    for name in filter(blocks.is_block, blocks.originals(places.store)):
        named = blocks.root_keys(read(places.store / name))
        if public_key in named:
            return True
        is_empty = is_empty and not named
    return is_empty


def make_spare(file: Path, places: Places) -> None:
    """Only of a key that is right: from then on, the spare overrules the file."""
    copy = places.spare / file.name
    key = read(file)
    with unless_disk_is_full():
        if copy.exists():
            Incident(places.incidents).note(f"{copy} was damaged, and has been copied again")
        places.spare.mkdir(mode=0o700, exist_ok=True)
        write_atomically(copy, _checksum(key) + b"\n" + key, private=True)


def _checksum(key: bytes) -> bytes:
    return hashlib.sha256(key).hexdigest().encode()
