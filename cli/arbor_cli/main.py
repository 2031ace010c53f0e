"""The `arbor` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from arbor_cli.errors import BadInput, Failed, Interrupted

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Id = Annotated[str | None, typer.Argument(metavar="[ID]", help="A campaign, or its prefix. Default: the latest.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
Budget = Annotated[str | None, typer.Option(metavar="TIME", help="Override the time budget, as in 30m.")]
Forget = Annotated[bool, typer.Option("--no-knowledge", help="Do not use what earlier campaigns learned.")]


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("arbor", version("arbor-inference"))
        raise typer.Exit


@app.callback()
def arbor(_: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Give Arbor the command that serves your model; get back a faster one, with evidence."""


@app.command()
def demo(budget: Budget = None, forget: Forget = False, json: Json = False) -> None:
    """Fetch llama.cpp and a small model, and run a real campaign."""
    from arbor_cli import campaign_file, campaigns
    from arbor_cli.demo import campaign

    campaigns.start(campaign_file.load(campaign(), budget), not forget, json)


@app.command(context_settings={"ignore_unknown_options": True})  # so that a forgotten -- gets its remedy
def run(
    words: Annotated[list[str] | None, typer.Argument(metavar="FILE | -- COMMAND...")] = None,
    budget: Budget = None,
    forget: Forget = False,
    json: Json = False,
) -> None:
    """Run a campaign, from a campaign file or from the command that starts your server."""
    from arbor_cli import campaign_file, campaigns

    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if command and words == command:
        campaigns.start(campaign_file.from_command(command, budget), not forget, json)
    elif words and len(words) == 1:
        campaigns.start(campaign_file.load(Path(words[0]), budget), not forget, json)
    else:
        raise BadInput(
            "run takes one campaign file, or a server's command after --; its options go before that:\n"
            "  arbor run campaign.yaml\n"
            "  arbor run --budget 30m -- llama-server -m model.gguf"
        )


@app.command()
def check(file: Path, budget: Budget = None, json: Json = False) -> None:
    """Validate a campaign file, and print it with its defaults filled in. Launches nothing."""
    from arbor_cli import campaign_file
    from arbor_cli.view import text

    spec = campaign_file.load(file, budget).spec
    if json:
        text.print_json(campaign_file.as_file(spec))
    else:
        text.print_lines(campaign_file.as_yaml(spec).splitlines())


@app.command()
def resume(campaign: Id = None, json: Json = False) -> None:
    """Continue an interrupted campaign, with the rest of its budget."""
    from arbor_cli import campaigns

    campaigns.resume(campaign, json)


@app.command()
def stop(
    campaign: Id = None,
    now: Annotated[bool, typer.Option("--now", help="Measure nothing more, and hand back the original.")] = False,
    json: Json = False,
) -> None:
    """End a campaign: confirm what it has found, compare that with the original, and print the result."""
    from arbor_cli import campaigns

    campaigns.stop(campaign, now, json)


@app.command("list")
def list_(json: Json = False) -> None:
    """List the campaigns, oldest first."""
    from arbor_cli import queries

    queries.campaigns(json)


@app.command()
def status(campaign: Id = None, json: Json = False) -> None:
    """Show a campaign's progress, or its result."""
    from arbor_cli import queries

    queries.status(campaign, json)


@app.command()
def tree(campaign: Id = None, json: Json = False) -> None:
    """Show a campaign's search tree."""
    from arbor_cli import queries

    queries.tree(campaign, json)


@app.command()
def explain(node: str, campaign: Id = None, json: Json = False) -> None:
    """Show why a node was chosen, against which rivals, and why it was judged as it was."""
    from arbor_cli import queries

    queries.explain(node, campaign, json)


knowledge = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="What campaigns have learned.")
app.add_typer(knowledge, name="knowledge")


@knowledge.command("list")
def list_knowledge(json: Json = False) -> None:
    """List every lesson."""
    from arbor_cli.knowledge import show

    show([], json)


@knowledge.command(context_settings={"ignore_unknown_options": True})  # a word may be a server's flag
def search(words: list[str], json: Json = False) -> None:
    """List the lessons that mention all these words: a flag, a model, a device."""
    from arbor_cli.knowledge import show

    show(words, json)


@knowledge.command("export")
def export_knowledge(output: Annotated[Path, typer.Option("--output", "-o")], json: Json = False) -> None:
    """Write the knowledge base to a JSON file."""
    from arbor_cli.knowledge import export

    export(output, json)


@knowledge.command("import")
def import_knowledge(file: Path, json: Json = False) -> None:
    """Add an exported knowledge base to this one."""
    from arbor_cli.knowledge import import_

    import_(file, json)


@app.command()
def sql(query: str, json: Json = False) -> None:
    """Query all campaigns with DuckDB. The tables are events, campaigns, nodes and trials."""
    from arbor_cli import queries

    queries.sql(query, json)


@app.command()
def profile(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From PyTorch, nsys, rocprof, perf or py-spy.")],
    json: Json = False,
) -> None:
    """Find the bottlenecks in a trace."""
    from arbor_cli import profiling

    profiling.show(file, json)


@app.command()
def diagnose(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A server's log, plain or gzipped; - is standard input.")],
    exit_code: Annotated[int | None, typer.Option(metavar="N", help="The server's; -N or 128+N for a signal.")] = None,
    json: Json = False,
) -> None:
    """Find the root cause in a server's log."""
    from arbor_cli import diagnosing

    diagnosing.show(file, exit_code, json)


@app.command()
def serve(
    role: Literal["orchestrator", "critic", "profiler", "specialist"],
    campaign: Annotated[str | None, typer.Option(hidden=True)] = None,
    name: Annotated[str | None, typer.Option(help="For a specialist of your own: its name.")] = None,
    domain: Annotated[str | None, typer.Option(help="kernel, framework, communication, compiler or dispatch.")] = None,
    command: Annotated[str | None, typer.Option(help="Run this for each task, in a copy of the source.")] = None,
    class_: Annotated[str | None, typer.Option("--class", metavar="FILE:CLASS", help="Or call this class.")] = None,
) -> None:
    """Run one service for every campaign in the home, until it is stopped."""
    from arbor_cli import serving

    if not any(option is not None for option in (name, domain, command, class_)):
        return serving.serve(role, campaign)
    if role != "specialist":
        raise BadInput("--name, --domain, --command and --class are for arbor serve specialist")
    from arbor_cli import own_specialist

    return serving.serve(role, campaign, own_specialist.load(name, domain, command, class_))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="arbor")
    except BadInput as error:
        _leave(error, 2)
    except (Failed, OSError) as error:
        _leave(error, 1)
    except Interrupted as error:
        _leave(error, 130)


def _leave(error: Exception, code: int) -> NoReturn:
    from arbor_cli.view import text

    text.say(*f"arbor: {error}".split("\n"))
    sys.exit(code)
