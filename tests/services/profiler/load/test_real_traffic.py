"""Prompt files, from the campaign file through a real launch to a server that records what it gets."""

import base64
import gzip
import json
import shutil
import socket
import subprocess
from itertools import islice, pairwise
from os.path import commonprefix
from types import SimpleNamespace

import psutil
import pytest

from arbor_cli.campaign_file import load
from arbor_cli.commands.measuring import running_server
from arbor_critic.guardrails.same_work import work_differences
from arbor_profiler import remote
from arbor_profiler.load import fitting, prompts
from arbor_profiler.trial import Job, measure
from arbor_schemas.datasets import Conversation, Lengths, Message, Prompts
from arbor_schemas.errors import BadInput
from arbor_schemas.events import TrialOrdered
from arbor_schemas.spec import Workload
from tests.services.profiler.bench import SERVER, until
from tests.support.manual import ROOT

WORKLOADS = ROOT.parent / "shared/data/workloads"
needs_data = pytest.mark.skipif(not WORKLOADS.is_dir(), reason="needs the shared workload files")


@pytest.fixture
def launch(bench):
    async def launch(dataset, *flags, goal=None, order=None, **workload):
        record = bench.folder / "record"
        record.write_text("")
        command = bench.spec("--record", str(record), "--context", "8192", "--batch", "16", *flags).serve.command
        if isinstance(dataset, list):
            (bench.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, dataset)))
            dataset = "rows.jsonl"
        file = bench.folder / "c.json"
        workload = {"dataset": dataset and str(dataset), **workload}
        file.write_text(json.dumps({"serve": {"command": command}, "workload": workload, "goal": goal}))
        campaign = load(file)
        inputs = {name: Prompts.model_validate_json(data) for name, data in campaign.inputs.items()}
        measurement = await bench.run(campaign.spec, inputs=inputs, **order or {})
        assert measurement.failure is None
        return [json.loads(line) for line in record.read_text().splitlines()], measurement

    return launch


def once(rows):
    return {"concurrency": 1, "requests": rows}


def rows_of(name):
    return [json.loads(line) for line in (WORKLOADS / name).read_text().splitlines()]


def shared_words(one, other):
    return len(commonprefix([one["prompt"].split(), other["prompt"].split()]))  # noqa: RUF071


@needs_data
async def test_rows_get_their_own_output_lengths(launch):
    sent, _ = await launch(WORKLOADS / "own-output-lengths.jsonl", "--natural", "3", **once(3))
    asked = {(each["prompt"].split()[0], each["max_tokens"], each["ignore_eos"]) for each in sent}
    assert asked == {("Name", 8, True), ("Tell", 900, True), ("List", 200, True)}


@needs_data
async def test_a_batch_file_is_sent_as_its_chat_requests(launch):
    sent, _ = await launch(WORKLOADS / "batch-chat.jsonl", "--natural", "3", **once(2))
    sent.sort(key=lambda each: -each["max_tokens"])
    assert [each["messages"] for each in sent] == [row["body"]["messages"] for row in rows_of("batch-chat.jsonl")]
    assert [(each["max_tokens"], each["ignore_eos"]) for each in sent] == [(1000, False), (600, False)]
    assert {(each["path"], each["model"]) for each in sent} == {("/v1/chat/completions", "simulated")}


@needs_data
@pytest.mark.parametrize(("name", "replies"), [("chat-with-tools.jsonl", 1), ("chat-with-tool-result.jsonl", 0)])
async def test_tools_and_their_results_are_sent_and_calls_count_as_output(launch, name, replies):
    sent, measurement = await launch(WORKLOADS / name, "--natural", "3", **once(2))
    for row in rows_of(name):
        request = (row["messages"][: len(row["messages"]) - replies], row.get("tools"))
        assert request in [(each["messages"], each.get("tools")) for each in sent]
    assert all(sample.first and sample.chars == 4 * sample.tokens for sample in measurement.runs[0].samples)


@needs_data
async def test_an_image_is_inlined_and_a_missing_one_is_refused_by_name(launch, tmp_path):
    with pytest.raises(BadInput, match=r"line 1: `image` names .*barn\.jpg"):
        await launch(WORKLOADS / "text-with-image.jsonl")
    (tmp_path / "pictures").mkdir()
    expected = []
    for row in rows_of("text-with-image.jsonl"):
        data = b"\xff\xd8\xff" + row["image"].encode()
        (tmp_path / row["image"]).write_bytes(data)
        image = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"}}
        expected.append([image, {"type": "text", "text": row["text"]}])
    sent, _ = await launch(shutil.copy(WORKLOADS / "text-with-image.jsonl", tmp_path), **once(2))
    assert [each["messages"][0]["content"] for each in sent] in (expected, expected[::-1])


@needs_data
async def test_each_turn_follows_the_real_answer_to_the_last(launch):
    sent, measurement = await launch(WORKLOADS / "turns.jsonl", "--natural", "3", **once(4))
    chats = [[message["content"] for message in each["messages"]] for each in sent]
    assert sorted(chat[::2] for chat in chats[1::2]) == sorted(row["turns"] for row in rows_of("turns.jsonl"))
    samples = measurement.runs[0].samples
    assert [len(chat[1]) for chat in chats[1::2]] == [sample.chars for sample in samples[::2]]
    assert len(samples) == 4 and all(before.done <= after.sent for before, after in pairwise(samples))


@needs_data
@pytest.mark.parametrize(
    ("name", "lengths", "times", "shared"),
    [
        ("mooncake-trace.jsonl", [(5200, 310), (1900, 45), (700, 120)], [0, 0.84, 1.5], 512),
        ("azure-trace.csv", [(410, 52), (2980, 14), (96, 201)], [0, 1.63, 1.95], 0),
    ],
)
async def test_a_trace_is_replayed_with_its_lengths_times_and_prefixes(launch, name, lengths, times, shared):
    sent, measurement = await launch(WORKLOADS / name, "--natural", "3", requests=3, order={"pattern": 4})
    samples = measurement.runs[0].samples
    assert sorted((len(each["prompt"].split()), each["max_tokens"]) for each in sent) == sorted(lengths)
    assert [(sample.prompt_tokens, sample.tokens) for sample in samples] == lengths
    assert [sample.sent for sample in samples] == pytest.approx([time + 0.25 for time in times], abs=0.26)
    assert [shared_words(sent[0], other) for other in sent[1:]] == [shared, shared]


@needs_data
async def test_parquet_and_gzip_give_their_prompts(launch, tmp_path):
    texts = ["Describe a tide.", "Name a river."]
    packed = tmp_path / "p.jsonl.gz"
    packed.write_bytes(gzip.compress("\n".join(json.dumps({"prompt": text}) for text in texts).encode()))
    for file in (WORKLOADS / "train-00000-of-00001.parquet", packed):
        sent, _ = await launch(file, "--natural", "3", **once(2))
        assert sorted(each["prompt"] for each in sent) == texts


async def test_a_rows_sampling_comes_before_the_workloads(launch):
    rows = [{"prompt": "a"}, {"prompt": "b", "temperature": 0.2}]
    sent, _ = await launch(rows, "--natural", "3", sampling={"temperature": 0.7, "top_p": 0.9}, **once(2))
    got = {(each["prompt"], each["temperature"], each["top_p"], each["ignore_eos"], "seed" in each) for each in sent}
    assert got == {("a", 0.7, 0.9, False, False), ("b", 0.2, 0.9, False, False)}


async def test_natural_ends_pass_the_critic_and_answers_that_are_cut_do_not(launch):
    async def trial(seed, *flags):
        rows = [f"Question {number}" for number in range(40)]
        options = {"concurrency": 1, "requests": 24, "sampling": {"temperature": 1}, "order": {"seed": seed}}
        _, measurement = await launch(rows, "--natural", "12", "--colour", str(seed), *flags, **options)
        return [SimpleNamespace(measurement=measurement, order=SimpleNamespace(loads=()))]

    original, honest, cut = await trial(1), await trial(2), await trial(3, "--longest", "16")
    assert not list(work_differences(honest, original))
    assert {finding.rule for finding in work_differences(cut, original)} == {"output_length"}


@pytest.mark.parametrize("loaded", [{"concurrency": 4}, {"rate": 100}], ids=["closed", "open"])
async def test_a_load_point_counts_each_turn(launch, loaded):
    rows = [{"turns": [f"Question {number}", "Why?", "Sure?"]} for number in range(5)]
    order = {"loads": tuple(loaded.values()), "pattern": 1}
    sent, measurement = await launch(rows, goal={"metric": "frontier"}, order=order, output_tokens=4, **loaded)
    [run] = measurement.runs
    assert run.turns == pytest.approx(3, abs=0.2) and not any(sample.error for sample in run.samples)
    assert {len(each["messages"]) for each in sent} == {1, 3, 5}


async def test_two_calibrations_get_the_same_arrivals_and_lengths_in_other_words(launch):
    options = {"rate": 50, "requests": 16, "input_tokens": "4-40", "output_tokens": "2-9"}
    runs = [(await launch(None, order={"seed": seed, "pattern": 7}, **options))[1].runs[0] for seed in (1, 2)]
    one, other = ([(sample.prompt_tokens, sample.asked) for sample in run.samples] for run in runs)
    assert one == other and runs[0].prompts != runs[1].prompts
    workload = Workload(rate=50, input_tokens=(4, 40), output_tokens=(2, 9))
    for seed, run in enumerate(runs, 1):
        arrivals = [prompt.arrival for prompt in prompts.plan(workload, -seed, False, pattern=7)[0].prompts]
        assert (arrivals[0], arrivals[-1]) == (0, 16 / 50)
        assert all(-0.01 < sample.sent - time < 0.5 for sample, time in zip(run.samples, arrivals, strict=True))


TRACE = [
    Conversation(lengths=Lengths(tokens=40, blocks=(0, n + 1), block_tokens=20), time=time, number=n, output_tokens=5)
    for n, time in enumerate([0, 1, 4])
]


def test_a_trace_keeps_its_gaps_at_a_rate_and_has_none_in_a_closed_loop():
    def arrivals(**load):
        return [prompt.arrival for prompt in islice(prompts.for_point(Workload(requests=3, **load), 1, 1, TRACE), 6)]

    assert arrivals(rate=5) == pytest.approx([0, 0.1, 0.4, 0.6, 0.7, 1])
    assert arrivals(concurrency=2) == [0] * 6
    _, sweep = prompts.plan(Workload(rate=5, sweep=(2,)), 1, True, TRACE)
    assert {prompt.arrival for prompt in sweep.prompts} == {0}


@pytest.mark.parametrize("is_trace", [True, False])
def test_prefixes_are_shared_within_a_pass_and_with_no_other(is_trace):
    texts = [Conversation.from_prompt(f"{'same ' * 20}{n}").model_copy(update={"number": n}) for n in range(3)]
    rows, workload = TRACE if is_trace else texts, Workload(requests=6)
    sources = [
        prompts.plan(workload, 1, False, rows)[0].prompts,
        prompts.endless(workload, 1, rows, 6),
        *(prompts.for_point(workload.at_load(load), 1, 1, rows) for load in (2, 4)),
    ]
    openings = [" ".join(prompt.conversation.text.split()[:20]) for source in sources for prompt in islice(source, 6)]
    assert [openings.count(opening) for opening in openings] == [3] * 24


@pytest.mark.parametrize("data", [b"abc", b"abcd", b"abcde"])
def test_each_pass_has_other_bytes_after_the_end_of_an_image(data):
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data).decode()}"}}
    turn = Conversation(messages=(Message(role="user", content="", parts=(part,)),))
    row = turn.model_copy(update={"number": 0, "follow_ups": (turn,)})
    [batch] = prompts.plan(Workload(concurrency=1, requests=6), 1, False, [row])
    urls = [prompt.conversation.messages[0].parts[-1]["image_url"]["url"] for prompt in batch.prompts]
    files = [base64.b64decode(url.partition(",")[2], validate=True) for url in urls]
    assert files[::2] == files[1::2] and len(set(files)) == 3
    assert all(file.startswith(data) for file in files)


async def test_a_server_at_a_url_never_gets_the_same_rows_twice(bench):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    spec = running_server.campaign(url, None, None, None, fleet=False).spec
    spec = spec.model_copy(update={"workload": Workload(concurrency=1, requests=1, output_tokens=(2, 2))})
    rows = Prompts(rows=(Conversation.from_prompt("Hello").model_copy(update={"number": 0}),))
    inputs = {"prompts": await bench.put(rows.model_dump_json().encode())}
    digests = set()
    with subprocess.Popen([*SERVER, "--port", str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            await until(lambda: psutil.Process(process.pid).net_connections())
            survey = await remote.survey(url, spec)
            for seed in (1, 2):
                order = TrialOrdered(trial=0, node=0, purpose="calibrate", seed=seed, seconds=60, pattern=7)
                measured = await measure(Job(spec, survey, order, {}, inputs=inputs, url=url), bench, bench.folder)
                digests.add(measured.runs[0].prompts)
        finally:
            process.kill()
    assert len(digests) == 2


def test_what_does_not_fit_the_context_is_counted():
    short, long = Conversation.from_prompt("Hello"), Conversation.from_prompt("word " * 900)
    rows = [short, long, short.model_copy(update={"follow_ups": (short, long)}), TRACE[0]]
    fitted = fitting.fit(rows, Workload(), 1000)
    assert [len(row.turns) for row in fitted.rows] == [1, 2, 1]
    assert fitted.counts.model_dump() == {"rows": 4, "left_out": 1, "shortened": 1}
    [roomy] = fitting.fit([short], Workload(output_tokens=(1024, 1024), ignore_eos=False), 512).rows
    assert roomy.output_tokens == 462


def test_a_stored_artifact_of_format_1_gives_the_digest_that_it_gave():
    [row] = Prompts.model_validate_json('{"rows":[{"messages":[{"role":"user","content":"Hi"}]}]}').rows
    assert repr(row) == "Conversation(messages=(Message(role='user', content='Hi'),))"
    assert all(prompt.is_exact for prompt in prompts.plan(Workload(), 1, False, [row])[0].prompts)
