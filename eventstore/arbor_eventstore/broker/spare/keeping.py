"""Keeps the spare up with the store, and mends either from the other.

The broker cuts a block off at its first bad record, so `mend` comes before every start.
"""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from arbor_eventstore.broker.spare import blocks, gaps, manifest
from arbor_eventstore.broker.spare.incidents import Incident
from arbor_eventstore.broker.spare.manifest import Known, Manifest
from arbor_eventstore.broker.spare.places import Places, read, unless_disk_is_full
from arbor_eventstore.files import write_atomically

_SCRUB_BYTES = 16 << 20  # of unchanged files, read again at each start: a failing disk changes no file's stamp


class BeyondRepair(Exception):
    pass


class Spare:
    """Only the daemon has one."""

    def __init__(self, places: Places, allows_gaps: bool) -> None:
        """`allows_gaps`: whether the broker can read a block that lacks some sequences."""
        self._places = places
        self._allows_gaps = allows_gaps
        self._malformed: dict[str, bytes] = {}  # blocks that could not be copied to their end
        self._compared: set[str] = set()  # files that were read and found equal to their spare for this start
        self._has_everything = False  # from a clean stop until the next broker takes messages
        self._manifest = Manifest()
        self._incident = Incident(places.incidents)

    def mend(self, last_run: int | None) -> None:
        """While no broker runs. `last_run` identifies the broker that ran last."""
        self._places.spare.mkdir(mode=0o700, exist_ok=True)
        self._load_manifest()
        self._forget_stamps_in_turn()
        suspects = [name for name in self._changed() if name in self._manifest.files]
        hopeless = [name for name in suspects if not any(self._soundness(name))]
        if last_run is not None and last_run == self._manifest.closed_run:
            self._has_everything = True
            self._check_indexes()
        promised = self._promised_sequences()
        for name in suspects:
            if name not in hopeless:
                self._mend_file(name)
        if hopeless:  # only now, since to accept that loss is to give up the manifest
            with unless_disk_is_full():
                self._save_manifest()
            raise BeyondRepair(self._describe_hopeless(hopeless))
        changed = self._changed()
        new = set(changed) - set(self._manifest.files)
        self._compared.update(changed)
        with unless_disk_is_full():
            for name in changed:
                self._copy_before_start(name)
            self._note_gaps(new, promised)
            self._save_manifest()

    def refused(self) -> list[str]:
        """The blocks that the broker cut as it started: only it can check a record that was never copied."""
        return [name for name in self._changed() if blocks.is_block(name) and self._was_cut(name)]

    def salvage(self, name: str) -> None:
        """While no broker runs: puts back all of a refused block but the record at which it was cut."""
        if name not in self._compared:
            return  # it may have rotted since it was copied, and then `mend` restores all of it
        offered = self._offered(name)
        self._malformed.pop(name, None)
        original = self._places.store / name
        kept = read(original)
        later = blocks.readable_after(offered, len(kept))
        self._incident.save(name, offered)
        self._note_loss(blocks.stream(name), original, blocks.campaigns(offered))
        self._drop_indexes()
        _write(original, kept + later if self._allows_gaps else kept)
        del self._manifest.files[name]
        self._extend(name)
        self._save_manifest()

    def accept_start(self) -> None:
        """A later broker may rewrite a stream's settings as it starts."""
        self._incident = Incident(self._places.incidents)
        self._malformed.clear()
        self._compared.clear()
        self._has_everything = False
        with unless_disk_is_full():
            for name in self._changed():
                if not blocks.is_block(name) and (self._places.store / name).exists():
                    self._manifest.files.pop(name, None)
                    self._extend(name)
                    self._save_manifest()

    def update(self) -> bool:
        """Copies what has been appended. False if there is damage, for which the broker must stop."""
        changed = self._changed()
        if not all(all(self._soundness(name)) for name in changed if name in self._manifest.files):
            return False
        with unless_disk_is_full():
            for name in changed:
                self._extend(name)
            if changed:
                self._save_manifest()
        return True

    def close(self, run: int | None) -> None:
        """After the broker has stopped."""
        if not self.update():
            self.mend(None)
        self._manifest.indexes = self._index_checksums()
        self._manifest.closed_run = run
        with unless_disk_is_full():
            self._save_manifest()

    def _load_manifest(self) -> None:
        files = self._places.manifests
        found = [manifest.read(file) for file in files]
        self._manifest = next(filter(None, found), Manifest())
        for file, loaded in zip(files, found, strict=True):
            if not loaded and self._manifest.files:
                self._incident.note(f"{file} was damaged or missing, and has been restored from its twin")
        if not any(found):
            self._rescue_unlisted_copies()

    def _save_manifest(self) -> None:
        manifest.write(self._manifest, self._places.manifests)

    def _rescue_unlisted_copies(self) -> None:
        """With no manifest, nothing tells which of two files is right, unless one is the start of the other."""
        for name in blocks.originals(self._places.spare):
            original = self._places.store / name
            found, copy = read(original), read(self._places.spare / name)
            if found.startswith(copy):
                continue
            if copy.startswith(found):
                self._incident.note(f"{original} was cut short or missing, and has been restored from its spare")
                _write(original, copy)
            else:
                self._incident.save(f"spare/{name}", copy)
                self._incident.note(f"{name} differs from its spare, and both manifests are gone: events may be LOST")

    def _forget_stamps_in_turn(self) -> None:
        files = list(self._manifest.files.values())
        budget = _SCRUB_BYTES
        for _ in files:
            if budget <= 0:
                return
            self._manifest.turn = (self._manifest.turn + 1) % len(files)
            known = files[self._manifest.turn]
            known.stamp = ""
            budget -= known.length

    def _changed(self) -> list[str]:
        files = self._manifest.files
        new = [name for name in blocks.originals(self._places.store) if name not in files]
        return [name for name, known in files.items() if known.stamp != self._stamp(name)] + new

    def _stamp(self, name: str) -> str:
        return manifest.stamp(self._places.store / name, self._places.spare / name)

    def _soundness(self, name: str) -> tuple[bool, bool]:
        """Of the file in the store, and of its spare."""
        known = self._manifest.files[name]
        return known.matches(read(self._places.store / name)), known.matches(read(self._places.spare / name))

    def _mend_file(self, name: str) -> None:
        known = self._manifest.files[name]
        original, copy = self._places.store / name, self._places.spare / name
        original_is_sound, copy_is_sound = self._soundness(name)
        if not copy_is_sound:
            self._incident.note(f"{copy} was damaged or missing, and has been copied again from the store")
            _write(copy, read(original)[: known.length])
        elif not original_is_sound:
            damaged = read(original)
            self._incident.save(name, damaged)
            self._incident.note(f"{original} was damaged or missing, and has been restored from its spare")
            newer = blocks.records(damaged, known.length, known.sequence)
            end = max((record.end for record in newer), default=known.length)
            if len(damaged) != end and not self._has_everything and self._manifest.is_newest_block(name):
                self._incident.note("events of the broker's last second had no spare yet, and may be LOST")
            self._drop_indexes()
            _write(original, read(copy)[: known.length] + damaged[known.length : end])

    def _extend(self, name: str) -> bytes:
        """Copies the file's new records, and returns the file."""
        known = self._manifest.files.get(name, Known())
        original, copy = self._places.store / name, self._places.spare / name
        stamp = manifest.stamp(original)  # before reading, so that a later write shows
        content = read(original)
        if not known.matches(content):
            return content
        records = list(blocks.records(content, known.length, known.sequence)) if blocks.is_block(name) else []
        length = max((each.end for each in records), default=known.length) if blocks.is_block(name) else len(content)
        added = content[known.length : length]
        if added:
            _write_at(copy, known.length, added)
        self._manifest.files[name] = Known(
            length,
            zlib.crc32(added, known.crc),
            records[-1].sequence if records else known.sequence,
            sorted({*known.campaigns, *(record.campaign for record in records if record.campaign)}),
            f"{stamp} {manifest.stamp(copy)}",
            known.first or (records[0].sequence if records else 0),
        )
        return content

    def _copy_before_start(self, name: str) -> None:
        copied = self._manifest.files.get(name, Known()).length
        content = self._extend(name)
        if len(content) > copied:
            self._drop_indexes()  # so that the broker checks every record now: in a read, it skips a bad one
        if not blocks.is_cut_short(content[self._manifest.files[name].length :]):
            self._malformed[name] = content
            self._incident.save(name, content)

    def _promised_sequences(self) -> dict[str, int]:
        """The last of each stream, by its indexes. They are all that tells how long an older home's log was."""
        promised: dict[str, int] = {}
        for name in blocks.counting_indexes(self._places.store):
            stream = blocks.stream(name)
            promised[stream] = max(promised.get(stream, 0), blocks.last_indexed(read(self._places.store / name)))
        return promised

    def _note_gaps(self, new: set[str], promised: dict[str, int]) -> None:
        for stream in sorted({*promised, *map(blocks.stream, filter(blocks.is_block, new))}):
            for block in gaps.find(self._manifest.blocks(stream), new, promised.get(stream, 0)):
                if block not in self._malformed:  # which is salvaged, and told then
                    self._note_loss(stream, self._places.store / (block or ""))
                    self._drop_indexes()

    def _note_loss(self, stream: str, place: Path, campaigns: Iterable[str] = ()) -> None:
        """What is gone does not say whose it was, so every campaign so far is a suspect."""
        if stream == blocks.ARTIFACTS:
            self._incident.note_lost_artifacts(place)
        else:
            self._incident.note_lost_events(place, {*campaigns, *self._manifest.campaigns(self._manifest.files)})

    def _offered(self, name: str) -> bytes:
        return self._malformed.get(name) or read(self._places.spare / name)[: self._manifest.files[name].length]

    def _was_cut(self, name: str) -> bool:
        return name in self._manifest.files and len(read(self._places.store / name)) < len(self._offered(name))

    def _check_indexes(self) -> None:
        """nats-server 2.9 trusts a damaged index. After a crash, or an earlier release's broker, none is known."""
        self._manifest.closed_run = None
        found = self._index_checksums()
        for name, crc in self._manifest.indexes.items():
            if found.get(name) != crc:
                self._incident.note(f"{self._places.store / name} was damaged or missing, and has been rebuilt")
                self._drop_indexes()

    def _index_checksums(self) -> dict[str, int]:
        store = self._places.store
        return {name: zlib.crc32(read(store / name)) for name in blocks.indexes(store)}

    def _drop_indexes(self) -> None:
        for name in blocks.indexes(self._places.store):
            (self._places.store / name).unlink()

    def _describe_hopeless(self, names: list[str]) -> str:
        campaigns = self._manifest.campaigns(names)
        first, second = self._places.manifests
        return (
            f"the log is damaged, and so is its spare: {', '.join(names)}{_campaigns(campaigns)}.\n"
            f"Neither copy was changed. Put a good copy from a backup into {self._places.store}, "
            f"or accept the loss by deleting {first} and {second}"
        )


def _campaigns(campaigns: list[str]) -> str:
    return f" (campaigns: {', '.join(campaigns)})" if campaigns else ""


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content, private=True)


def _write_at(file: Path, offset: int, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.truncate(offset)
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
