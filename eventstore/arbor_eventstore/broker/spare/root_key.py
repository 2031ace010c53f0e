"""The spare of a home's root key. Under a key that has changed by one bit, none of the home's campaigns would show."""

import hashlib
from pathlib import Path

from arbor_eventstore.broker.spare.incidents import Incident
from arbor_eventstore.broker.spare.places import Places, read, unless_disk_is_full
from arbor_eventstore.files import write_atomically


def mend(file: Path, places: Places) -> None:
    """Makes the spare, or mends either from the other."""
    copy = places.spare / file.name
    found = read(file)
    checksum, _, key = read(copy).partition(b"\n")
    incident = Incident(places.incidents)
    if checksum != _checksum(key):
        if copy.exists():
            incident.note(f"{copy} was damaged, and has been copied again")
        if found:
            with unless_disk_is_full():
                places.spare.mkdir(mode=0o700, exist_ok=True)
                write_atomically(copy, _checksum(found) + b"\n" + found, private=True)
    elif found.strip() != key.strip():
        incident.save(file.name, found)
        incident.note(f"{file} was damaged or missing, and has been restored from its spare")
        write_atomically(file, key, private=True)


def _checksum(key: bytes) -> bytes:
    return hashlib.sha256(key).hexdigest().encode()
