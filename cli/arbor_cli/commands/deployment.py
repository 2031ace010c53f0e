"""Create a deployment, and say who belongs to it."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="The member's, as the log shows it.")]
Deployment = Annotated[
    Path, typer.Option(metavar="DIR", envvar="ARBOR_DEPLOYMENT", help="The folder that arbor init created.")
]
_HERE = Path()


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
        bool, typer.Option("--allow-old-server", help="Let members use a nats-server with known holes.")
    ] = False,
) -> None:
    """Create a deployment: its keys, and a folder for each broker."""
    from arbor_cli.deployment import founding
    from arbor_cli.view import text

    brokers, flag = founding.init(folder, server or [], allow_old_server), " --allow-old-server" * allow_old_server
    text.print_notice(f"Created {folder}. Keep it private, and copy each broker's folder alone to its host.")
    text.print_notice(*(f"  for {place}: arbor serve broker {shlex.quote(str(own))}{flag}" for own, place in brokers))
    text.print_notice(f"Its root key, for arbor audit --root: {founding.root_fingerprint(folder)}")
    text.print_notice(f"Admit members with: arbor enroll ROLE NAME --deployment {shlex.quote(str(folder))} -o FILE")


@app.command()
def enroll(
    role: Literal["operator", "orchestrator", "critic", "profiler", "specialist", "reader"],
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The credentials file to create.")],
    deployment: Deployment = _HERE,
) -> None:
    """Admit a service, an operator or a reader. No broker needs a restart."""
    from arbor_cli.deployment import membership
    from arbor_cli.view import text

    membership.enroll(deployment, role, name, output)
    text.print_notice(f"Enrolled the {role} {name}. Copy {output} to its host, and set ARBOR_CREDENTIALS to it there.")


@app.command()
def revoke(name: Name, deployment: Deployment = _HERE) -> None:
    """Cut a member off at the brokers, and void whatever it says from now on."""
    from arbor_cli.deployment import membership
    from arbor_cli.view import text

    missed = membership.revoke(deployment, name)
    text.print_notice(
        f"Revoked {name}.", *(f"{server} did not answer; it learns this when it rejoins." for server in missed)
    )
