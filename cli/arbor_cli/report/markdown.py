"""A campaign as Markdown, short enough for a pull request: the answer, its evidence, and what to do next."""

from collections.abc import Iterator, Sequence

from arbor_cli.report import gfm, recipe, steerings, verdicts
from arbor_cli.report.accuracy_notices import accuracy_notices
from arbor_cli.report.conditions import condition_sentences
from arbor_cli.report.facts import Facts
from arbor_cli.report.gfm import code, prose
from arbor_cli.report.sources import Source
from arbor_cli.view import accuracy, attempts, effects, frontier, headline, measuring, notices, wording
from arbor_cli.view import points as words
from arbor_schemas.settings import Settings, describe
from arbor_schemas.state import ROOT, Node, State
from arbor_schemas.views import points, summary
from arbor_schemas.views.accuracy import accuracy_summary

# GitHub takes 65,536 characters in the description of a pull request.
_MAX_PATCH_BYTES = 20_000
_MAX_NODES = 20
_MAX_CELL_LENGTH = 300


def document(source: Source) -> str:
    facts = Facts(source.state)
    blocks = [*_answer(source, facts)]
    if source.state.started.mode == "tune":
        blocks += [*_figures(facts), *_commands(source, facts), *_refusals(facts)]
    else:
        blocks += _measured(source)
    blocks += [*_steerings(source.state), *_next_steps(source), _evidence(source)]
    return "\n\n".join(filter(None, blocks))


def _answer(source: Source, facts: Facts) -> Iterator[str]:
    state = source.state
    verdict = verdicts.verdict(source)
    yield f"## {prose(state.spec.name)}: {prose(verdict.headline if verdict else _headline(facts))}"
    if source.why_unfinished:
        yield f"**Unfinished export:** {prose(source.why_unfinished)}."
    if verdict:
        yield from map(prose, verdict.sentences)
    failed = facts.last_failure if source.has_failed or state.paused else None
    if failed and failed.failure and failed.failure.log_tail:
        yield "This is only an excerpt of the server's log: its tail, and lines that look like errors."
        yield gfm.code_block("\n".join(failed.failure.log_tail))
    if state.started.mode == "tune" and not source.has_failed:
        yield gfm.bullets(map(prose, filter(None, _findings(source, facts))))
    yield prose(" ".join(condition_sentences(state)))


def _headline(facts: Facts) -> str:
    state = facts.state
    assert state.result
    gain = summary.headline_gain(state)
    if gain is None or state.started.mode != "tune" or state.result.parts or state.result.ceded_loads:
        return headline.short_outcome(state)
    metric = headline.metric_name(state.spec.goal, facts.device_change)
    times = f"the original's {metric}" if wording.is_rate(state.spec.goal) else f"as fast in {metric}"
    limits = headline.short_limits(state)
    return f"{wording.ratio(gain.ratio)} {times}{f', {limits}' if limits else ''}"


def _findings(source: Source, facts: Facts) -> Iterator[str | None]:
    state = source.state
    yield from headline.limit_lines(state)
    if source.ending == "gain":
        yield from headline.gain_lines(state, facts.device_change)
    elif gain := summary.headline_gain(state):
        yield f"The final comparison measured {gain} in {headline.metric_name(state.spec.goal, facts.device_change)}."
    yield facts.exclusion_notice
    yield notices.device_change_notice(facts.device_change)
    yield from notices.workload_notices(state)
    if summary.best_node(state) != ROOT:
        found = accuracy_summary(state)
        limit = "" if found["kl"] is None else f" The KL limit is {state.spec.goal.accuracy.max_kl:g}."
        yield accuracy.accuracy_line(found) + limit
        yield from found["violations"]
        yield from accuracy_notices(state)
        yield notices.soak_notice(state)


def _figures(facts: Facts) -> Iterator[str]:
    state, before, after = facts.state, facts.before, facts.after
    if state.result is None or before is None or after is None:
        return
    arms = {"before": before, "after": after} if points.is_changed(state) else {"original": before}
    is_curve = state.spec.goal.metric == "frontier"
    named = [(name, point) for name, arm in arms.items() for point in (arm.curve if is_curve else [arm.point])]
    columns, rows = words.table([point for _, point in named], state.spec, words.device_name(state))
    yield gfm.table(["", *columns], [[name, *row] for (name, _), row in zip(named, rows, strict=True)])


def _commands(source: Source, facts: Facts) -> Iterator[str]:
    state = source.state
    original = gfm.code_block(recipe.original_command(state), "sh")
    yield f"### {verdicts.command_heading(source, facts)}"
    if not points.is_changed(state):
        yield original
        return
    yield from map(prose, notices.command_notices(state))
    yield from _patch(source)
    segments = frontier.shown_segments(state)
    for segment in segments:
        yield f"#### {prose(frontier.caption(state, segment))}"
        yield from map(prose, frontier.remarks(state, segment))
        yield _changes(state, segment.settings)
        yield from _scripts(recipe.segment_build_script(state, segment), recipe.segment_script(state, segment))
    if not segments:
        yield _changes(state, state.nodes[summary.best_node(state)].settings, effects.setting_effects(state))
        yield from _scripts(recipe.build_script(state), recipe.serve_command(state))
    if recipe.uses_prepared_model(state):
        yield recipe.PREPARED_MODEL
    yield gfm.folded("The original command", original)


def _scripts(*scripts: str) -> Iterator[str]:
    return (gfm.code_block(script, "sh") for script in scripts if script)


def _changes(state: State, settings: Settings, estimates: Sequence[effects.Effect] = ()) -> str:
    by_setting = {effect.setting: ", ".join(filter(None, (effect.figure, effect.remark))) for effect in estimates}
    columns = ["Setting", "From", "To", *(["Estimated effect (95% interval)"] if estimates else [])]
    rows = []
    for change in recipe.change_rows(state, settings):
        before = "not set" if change.before is None else code(change.before)
        row = [code(change.setting), before, code(change.after), prose(by_setting.get(change.described, ""))]
        rows.append(row[: len(columns)])
    return gfm.table(columns, rows) if rows else ""


def _patch(source: Source) -> Iterator[str]:
    name = code(f"{source.state.id}.patch")
    if source.patch is None:
        yield "The result needs a patch that is not in this report. Export the campaign with `--artifacts`."
    elif source.patch:
        diff = source.patch.decode(errors="surrogateescape")
        is_printable = diff.replace("\n", "").replace("\t", "").isprintable()  # with escapes, it would not apply
        if is_printable and len(source.patch) <= _MAX_PATCH_BYTES:
            yield f"Save this patch in the source folder, as {name}."
            yield gfm.folded("The patch", gfm.code_block(diff, "diff"))
        else:
            yield f"The result needs the patch {name}, which cannot be shown here. The HTML report holds it."


def _refusals(facts: Facts) -> Iterator[str]:
    state = facts.state
    if state.result and (offers := accuracy.offer_lines(state)):
        yield "### Faster, if you accept less accuracy"
        yield gfm.bullets(map(prose, offers))
    nodes = [node for node in state.nodes if facts.standings[node.id] in ("refused", "crashed", "rolled_back")]
    rows = []
    for node in nodes[:_MAX_NODES]:
        cells = attempts.against_kept(state, node), wording.words(facts.standings[node.id]), _why_ruled_out(state, node)
        rows.append([prose(_shortened(cell)) for cell in cells])
    if rows:
        blocks = [gfm.table(["Configuration", "Outcome", "Why"], rows)]
        if len(nodes) > _MAX_NODES:
            blocks.append(f"And {len(nodes) - _MAX_NODES} more: see {code(f'arbor tree {state.id}')}.")
        yield gfm.folded(f"What crashed or was ruled out: {wording.count(len(nodes), 'configuration')}", *blocks)
    if untried := effects.untried_settings(state):
        more = len(untried) - effects.MAX_UNTRIED_SHOWN
        shown = ", ".join(map(code, untried[: effects.MAX_UNTRIED_SHOWN]))
        yield f"Listed, but not tried: {shown}{f', and {more} more' if more > 0 else ''}."


def _why_ruled_out(state: State, node: Node) -> str:
    """A node's own reason may be older than the ban or the constraint that rules it out."""
    reasons = [f"{describe({key: node.settings[key]})} is banned" for key in state.banned_changes(node.settings)]
    motion = state.forbidding_motion(node.settings)
    if motion and motion.event.reason not in node.reason:
        reasons.append(f"forbidden: {motion.event.reason}")
    return "; ".join(filter(None, [*reasons, node.reason]))


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…"


def _measured(source: Source) -> Iterator[str]:
    if source.ending == "measured":
        yield gfm.code_block("\n".join(measuring.body_lines(source.state)))
    for name, line in measuring.subjects(source.state).items():
        yield f"### {name}"
        yield gfm.code_block(line, "sh")


def _steerings(state: State) -> Iterator[str]:
    if state.steerings:
        yield "### How it was steered"
        yield gfm.bullets(map(prose, steerings.lines(state)))


def _next_steps(source: Source) -> Iterator[str]:
    items = []
    for step in verdicts.steps(source):
        items.append("\n".join([prose(step["text"]), *_scripts(step["command"] or "")]))
    if items:
        yield "### What to do next"
        yield gfm.bullets(items)


def _evidence(source: Source) -> str:
    state = source.state
    spent = f"{wording.duration(state.elapsed)} and {wording.launches(state.launches)}"
    return gfm.folded(
        "Check it yourself",
        f"Arbor's campaign {code(state.id)} took {spent}. This text is drawn from a signed log, but is not itself "
        f"signed. Ask for the export ({code(f'arbor export {state.id} --artifacts')}), get the root key's fingerprint "
        "from someone you trust, and run:",
        gfm.code_block(recipe.audit_command(state), "sh"),
        f"The log's last hash is {code(source.ledger.hashes[-1])}.",
    )
