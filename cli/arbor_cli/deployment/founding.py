"""`arbor init`: a deployment's folder, and in it one for each broker."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from arbor_cli.deployment import addresses, authority, broker, certificates, files
from arbor_cli.deployment.addresses import Address
from arbor_cli.deployment.authority import Authority
from arbor_cli.deployment.certificates import CLIENT, SERVER
from arbor_eventstore.broker import accounts
from arbor_eventstore.broker.credentials import BROKER_NAME, Tls
from arbor_schemas.errors import BadInput
from arbor_schemas.fingerprints import fingerprint
from arbor_schemas.members import public_key

_CONFIG = """\
server_name: {name}
listen: "{listen}"
tls {{ cert_file: "broker.crt", key_file: "broker.key", ca_file: "broker-ca.crt", verify: true, timeout: 10 }}
authorization {{ timeout: 30 }}
ping_interval: "20s"
operator: "{operator}"
system_account: {system}
resolver {{ type: full, dir: "accounts", allow_delete: false, interval: "2s" }}
resolver_preload {preload}
"""
_CLUSTER = """\
cluster {{
  name: arbor
  listen: "{listen}"
  advertise: "{route}"
  no_advertise: true
  routes: {routes}
  tls {{ cert_file: "route.crt", key_file: "route.key", ca_file: "route-ca.crt", verify: true, timeout: 10 }}
}}
"""


def init(folder: Path, servers: Sequence[str], allow_old_server: bool) -> list[tuple[Path, Address]]:
    """Whole or not at all. Returns each broker's folder and address."""
    places, target = addresses.parse(servers), folder.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(
            f"{folder} exists and is not an empty folder; a deployment is never overwritten, so name another"
        )
    try:
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        target.chmod(0o700)
        draft = Path(tempfile.mkdtemp(dir=target))
    except OSError as error:
        raise BadInput(f"cannot create {folder}: {error.strerror}; name a folder of yours") from None
    try:
        names = _fill(draft, places, allow_old_server)
        for name in *names, authority.FILE:
            (draft / name).rename(target / name)
    finally:
        shutil.rmtree(draft)
    return [(folder / name, place) for name, place in zip(names, places, strict=True)]


def root_fingerprint(folder: Path) -> str:
    return fingerprint(public_key(files.read(folder / authority.FILE, Authority, "").root_secret))


def _fill(folder: Path, places: list[Address], allow_old_server: bool) -> list[str]:
    keys = Authority.new(tuple(f"tls://{place}" for place in places), allow_old_server)
    files.create(folder / authority.FILE, keys)
    routes = certificates.authority("Arbor routes")  # apart from the members', or any of them could join the cluster
    names = [f"broker-{number + 1}" for number in range(len(places))]
    for name, place in zip(names, places, strict=True):
        (own := folder / name).mkdir(mode=0o700)
        config = _broker(own, keys, place)
        if len(places) > 1:
            _write_tls(own, "route", certificates.issue(routes, name, [CLIENT, SERVER], [place.host]))
            others = json.dumps([f"nats://{other.route}" for other in places if other != place])
            config += _CLUSTER.format(listen=place.route.listen, route=place.route, routes=others)
        files.create(own / broker.CONFIG, config)
    return names


def _broker(folder: Path, keys: Authority, place: Address) -> str:
    """Writes its keys, and returns its configuration."""
    _write_tls(folder, "broker", certificates.issue(keys.ca, folder.name, [SERVER], [BROKER_NAME, place.host]))
    local = place if place.loopback else Address("127.0.0.1", place.port)
    access = keys.access(accounts.STORE, folder.name).model_copy(update={"servers": (f"tls://{local}",)})
    files.create(folder / broker.SETTINGS, broker.Settings(access=access, replicas=min(len(keys.servers), 3)))
    return _CONFIG.format(
        name=folder.name,
        listen=place.listen,
        operator=accounts.operator(keys.signer, keys.seeds),
        system=accounts.public(keys.seeds[accounts.SYSTEM]),
        preload=json.dumps({accounts.public(seed): keys.account(name) for name, seed in keys.seeds.items()}, indent=2),
    )


def _write_tls(folder: Path, name: str, tls: Tls) -> None:
    for ending, text in (".crt", tls.certificate), (".key", tls.key), ("-ca.crt", tls.ca):
        files.create(folder / f"{name}{ending}", text)
