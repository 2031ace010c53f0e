"""No work is lost: outside specialists' edits, retries and remembered patches, on real trees with real git."""

import asyncio
from types import SimpleNamespace

import pytest

from arbor_cli.view.attempts import rejected_section
from arbor_eventstore.artifacts import Held
from arbor_schemas import events as e
from arbor_schemas.spec import Serve
from arbor_schemas.views.knowledge import KNOWLEDGE, Knowledge, experience, remembered_patches
from arbor_specialists import remembered
from arbor_specialists.external import command_editor, source_copy_worker
from arbor_specialists.tasks import TaskRunner
from tests.support.patches import Patch, PatchCampaign
from tests.support.sim import Campaign
from tests.support.world import World

DIFF = b"--- a/kernel.c\n+++ b/kernel.c\n@@ -1 +1 @@\n-slow\n+fast \xe9\n"


class Bench:
    def __init__(self, source, name="own"):
        self.source = source
        self.artifacts = Held()
        (source / "kernel.c").write_text("slow\n")
        serve = Serve(command=("server",), engine="custom", source=str(source), patch_without_sandbox=True)
        self.campaign = Campaign(World({}, options={"serve": serve}))
        self.campaign.must("specialist", e.SpecialistAnnounced(name=name, domains=("kernel",)))

    def work(self, editor, seconds_late=0):
        campaign = self.campaign
        state = campaign.run(until=lambda state: any(task.open for task in state.tasks)).state
        task = state.tasks[-1]
        now = campaign.now + (task.opened.seconds + seconds_late if seconds_late else 0)
        log = SimpleNamespace(artifacts=self.artifacts, states={state.id: state}, now=lambda: now)
        finished = asyncio.run(TaskRunner(log, None, source_copy_worker(editor), None)._do(state, task))
        campaign.must("specialist", e.WorkClaimed(work=f"task/{task.id}"), finished)
        return finished


def shell(script):
    return command_editor(["sh", "-c", script])


def test_a_failed_command_keeps_its_edits_and_its_retry_starts_with_them(tmp_path):
    bench = Bench(tmp_path)
    failed = bench.work(shell("echo half > kernel.c; exit 3"))
    assert failed.patch is None and b"+half" in bench.artifacts.data[failed.unfinished]
    retried = bench.work(shell("grep -q 'exited with code 3' && echo done >> kernel.c"))
    assert b"-slow\n+half\n+done" in bench.artifacts.data[retried.patch]


def test_a_retry_may_print_a_diff_against_the_baseline(tmp_path):
    bench = Bench(tmp_path)
    bench.work(shell("echo half > kernel.c; exit 3"))
    retried = bench.work(shell(r"printf -- '--- a/kernel.c\n+++ b/kernel.c\n@@ -1 +1 @@\n-slow\n+fast\n'"))
    assert b"-slow\n+fast" in bench.artifacts.data[retried.patch]


def test_edits_are_saved_when_the_time_runs_out(tmp_path):
    async def edit(brief, tree):
        (tree / "kernel.c").write_text("half\n")
        await asyncio.sleep(600)

    finished = Bench(tmp_path).work(edit, seconds_late=90)
    assert finished.error == "its time ran out" and finished.unfinished


def test_a_rejected_setting_reaches_the_retry_and_the_result(tmp_path):
    bench = Bench(tmp_path)
    bench.work(shell("""echo '{"settings": {"--port": "1"}}'"""))
    assert "--port, from task 0: it may choose" in "\n".join(rejected_section(bench.campaign.state))
    assert not bench.work(shell("grep -q 'listens on'")).error


@pytest.mark.parametrize("source", ["slow\n", "rewritten\n"])
def test_a_kept_patch_is_exported_and_handed_in_again_if_it_applies(tmp_path, source):
    earlier = experience(PatchCampaign([Patch("gemm", 1.5)], 0.01).run().state, {"d" * 64: DIFF})
    exported = Knowledge(format=1, experiences=(earlier,)).model_dump_json()
    bench = Bench(tmp_path, KNOWLEDGE)
    (tmp_path / "kernel.c").write_text(source)
    patches = remembered_patches(bench.campaign.state, Knowledge.model_validate_json(exported).experiences * 2)
    bench.campaign.must("specialist", remembered.offer(bench.campaign.state, patches))
    [patch] = patches.values()
    finished = bench.work(remembered.patch_editor(patch))
    if source == "slow\n":
        assert b"+fast \xe9" in bench.artifacts.data[finished.patch] and bench.campaign.state.tasks[0].awaits_checks
    else:
        assert "skipped the remembered patch `gemm`" in "\n".join(rejected_section(bench.campaign.run().state))
