"""`arbor init`: creates a deployment's folder, with a folder inside it for each broker."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from arbor_cli.deployment import addresses, authority, certificates, files
from arbor_cli.deployment.addresses import Address
from arbor_cli.deployment.authority import Authority
from arbor_cli.deployment.certificates import CLIENT, SERVER
from arbor_eventstore.broker import accounts, standalone
from arbor_eventstore.broker.credentials import BROKER_NAME, Tls
from arbor_schemas.errors import BadInput
from arbor_schemas.members import fingerprint, public_key

_MAX_REPLICAS = 3

_SERVER_CONFIG = """\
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
_CLUSTER_CONFIG = """\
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
    """Returns each broker's folder and address. A failure leaves no partial deployment."""
    broker_addresses = addresses.parse(servers)
    keys = Authority.new(tuple(f"tls://{address}" for address in broker_addresses), allow_old_server)
    brokers = dict(zip(keys.brokers, broker_addresses, strict=True))
    staging = _make_staging_folder(folder)
    try:
        _write_deployment(staging, keys, brokers)
        for name in [*brokers, authority.FILE]:
            (staging / name).rename(staging.parent / name)
    finally:
        shutil.rmtree(staging)
    return [(folder / name, address) for name, address in brokers.items()]


def root_fingerprint(folder: Path) -> str:
    keys = files.read(folder / authority.FILE, Authority, "name the folder that arbor init created")
    return fingerprint(public_key(keys.root_secret))


def _make_staging_folder(folder: Path) -> Path:
    """Makes the deployment's folder, and a temporary one inside it."""
    target = folder.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(
            f"{folder} exists and is not an empty folder; a deployment is never overwritten, so name another"
        )
    try:
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        target.chmod(0o700)
        return Path(tempfile.mkdtemp(dir=target))
    except OSError as error:
        raise BadInput(f"cannot create {folder}: {error.strerror}; name a folder of yours") from None


def _write_deployment(folder: Path, keys: Authority, brokers: dict[str, Address]) -> None:
    files.create(folder / authority.FILE, keys)
    # Routes have a certificate authority of their own, or any member could join the cluster.
    route_ca = certificates.new_authority("Arbor routes")
    for name, address in brokers.items():
        broker_folder = folder / name
        broker_folder.mkdir(mode=0o700)
        files.create(broker_folder / standalone.SETTINGS_FILE, _settings(keys, name, address))
        _write_tls(broker_folder, "broker", certificates.issue(keys.ca, name, [SERVER], [BROKER_NAME, address.host]))
        config = _server_config(keys, name, address)
        if peers := [peer for peer in brokers.values() if peer != address]:
            _write_tls(broker_folder, "route", certificates.issue(route_ca, name, [CLIENT, SERVER], [address.host]))
            config += _cluster_config(address, peers)
        files.create(broker_folder / standalone.CONFIG_FILE, config)


def _settings(keys: Authority, name: str, address: Address) -> standalone.Settings:
    loopback = address if address.is_loopback else Address("127.0.0.1", address.port)
    access = keys.access(accounts.STORE, name).model_copy(update={"servers": (f"tls://{loopback}",)})
    return standalone.Settings(access=access, replicas=min(len(keys.servers), _MAX_REPLICAS))


def _server_config(keys: Authority, name: str, address: Address) -> str:
    account_jwts = {accounts.public_nkey(seed): keys.account_jwt(account) for account, seed in keys.seeds.items()}
    return _SERVER_CONFIG.format(
        name=name,
        listen=address.listen,
        operator=accounts.operator_jwt(keys.signer, keys.seeds),
        system=accounts.public_nkey(keys.seeds[accounts.SYSTEM]),
        preload=json.dumps(account_jwts, indent=2),
    )


def _cluster_config(address: Address, peers: Sequence[Address]) -> str:
    routes = json.dumps([f"nats://{peer.route}" for peer in peers])
    return _CLUSTER_CONFIG.format(listen=address.route.listen, route=address.route, routes=routes)


def _write_tls(folder: Path, name: str, tls: Tls) -> None:
    files.create(folder / f"{name}.crt", tls.certificate)
    files.create(folder / f"{name}.key", tls.key)
    files.create(folder / f"{name}-ca.crt", tls.ca)
