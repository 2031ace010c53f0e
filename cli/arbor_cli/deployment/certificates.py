"""A deployment's TLS certificates. They outlive it: a member is shut out by revocation, not by a date."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from arbor_eventstore.broker.credentials import Tls

CLIENT, SERVER = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
_YEAR = timedelta(days=365)


def authority(name: str) -> Tls:
    key = ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    draft = _draft(name, key).issuer_name(_name(name)).add_extension(signs_certificates, critical=True)
    certificate = _signed(draft.add_extension(x509.BasicConstraints(True, 0), critical=True), key)
    return Tls(ca=certificate, certificate=certificate, key=_pem(key))


def issue(ca: Tls, name: str, uses: Sequence[x509.ObjectIdentifier], hosts: Sequence[str] = ()) -> Tls:
    key, signer = ec.generate_private_key(ec.SECP256R1()), serialization.load_pem_private_key(ca.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    draft = (
        _draft(name, key)
        .issuer_name(x509.load_pem_x509_certificate(ca.ca.encode()).subject)
        .add_extension(x509.BasicConstraints(False, None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if hosts:
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    return Tls(ca=ca.ca, certificate=_signed(draft, signer), key=_pem(key))


def _draft(name: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - 10 * _YEAR)  # for hosts whose clocks are behind
        .not_valid_after(now + 30 * _YEAR)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _signed(draft: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> str:
    return draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
