"""`arbor init`, `arbor enroll` and `arbor revoke`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="The member's name, as the log shows it.")]
Deployment = Annotated[
    Path, typer.Option(metavar="DIR", envvar="ARBOR_DEPLOYMENT", help="The folder that arbor init created.")
]
_CURRENT_FOLDER = Path()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST[:PORT]", help="Where members reach a broker; three make a cluster. Default: loopback."
        ),
    ] = None,
    allow_old_server: Annotated[
        bool, typer.Option("--allow-old-server", help="Let members use a nats-server with known security holes.")
    ] = False,
) -> None:
    """Create a deployment: its keys, and a folder for each broker."""
    from arbor_cli.deployment import creation
    from arbor_cli.view import text

    brokers = creation.init(folder, server or [], allow_old_server)
    flag = " --allow-old-server" if allow_old_server else ""
    text.print_notice(f"Created {folder}. Keep it private, and copy to each broker's host only that broker's folder.")
    for broker_folder, address in brokers:
        text.print_notice(f"  for {address}: arbor serve broker {shlex.quote(str(broker_folder))}{flag}")
    text.print_notice(f"Its root key, for arbor audit --root: {creation.root_fingerprint(folder)}")
    text.print_notice(f"Admit members with: arbor enroll ROLE NAME --deployment {shlex.quote(str(folder))} -o FILE")


@app.command()
def enroll(
    role: Literal["operator", "orchestrator", "critic", "profiler", "specialist", "reader"],
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The credentials file to create.")],
    deployment: Deployment = _CURRENT_FOLDER,
) -> None:
    """Admit a service, an operator or a reader. No broker needs a restart."""
    from arbor_cli.deployment import membership
    from arbor_cli.view import text

    membership.enroll(deployment, role, name, output)
    text.print_notice(f"Enrolled the {role} {name}. Copy {output} to its host, and set ARBOR_CREDENTIALS to it there.")


@app.command()
def revoke(name: Name, deployment: Deployment = _CURRENT_FOLDER) -> None:
    """Disconnect a member from the brokers, and void all its later events."""
    from arbor_cli.deployment import membership
    from arbor_cli.view import text

    unreached = membership.revoke(deployment, name)
    text.print_notice(f"Revoked {name}.")
    for server in unreached:
        text.print_notice(f"{server} did not answer; it will learn of the revocation when it rejoins the cluster.")
