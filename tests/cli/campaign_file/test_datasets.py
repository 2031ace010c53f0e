import gzip
import json
import subprocess
import sys

import duckdb
import pytest

from arbor_cli.campaign_file import load
from arbor_cli.campaign_file.datasets import prompts as sampling
from arbor_schemas.datasets import Prompts, Questions, output_range
from arbor_schemas.errors import BadInput

SERVE = f"serve:\n  command: {sys.executable} s.py --port {{port}}\n"


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def shared(*turns):
    return {"conversations": [{"from": role, "value": value} for role, value in turns]}


@pytest.fixture
def inputs(tmp_path):
    def inputs(section, name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "c.yaml").write_text(SERVE + section.replace("FILE", name))
        return load(tmp_path / "c.yaml").inputs

    return inputs


@pytest.fixture
def prompts(inputs):
    return lambda *file: Prompts.model_validate_json(inputs("workload: {dataset: FILE}", *file)["prompts"]).rows


@pytest.fixture
def questions(inputs):
    def questions(*file):
        found = inputs("goal: {accuracy: {dataset: FILE}}", *file)["questions"]
        return [(row.question, row.answer) for row in Questions.model_validate_json(found).rows]

    return questions


@pytest.mark.parametrize(
    ("bom", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")], ids=["lf", "bom-crlf", "cr"]
)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", '\n{"prompt": "a, b"}\n\n{"Text": "é"}'),
        ("p.jsonl", jsonl("a, b", "é")),
        ("p.jsonl", json.dumps([{"prompt": "a, b"}, {"prompt": "é"}], indent=2)),
        ("p.jsonl", '{\n "prompt": "a, b"\n}\n{\n "prompt": "é"\n}\n'),
        ("p.jsonl", jsonl({"body": {"prompt": "a, b"}}, {"body": {"messages": chat(("user", "é"))}})),
        ("p.json", jsonl({"question": "a, b", "tags": ["x"]}, {"prompt": None, "text": "é"})),
        ("p.json", '["a, b", "é"]'),
        ("p.json", json.dumps({"version": 1, "data": [{"prompt": "a, b"}, "é"]}, indent=2)),
        ("p.csv", 'id, Prompt \n1, "a, b"\n,\n2,é\n'),
        ("p.csv", "My export;\n\nprompt;id;\na, b;1;\nprompt;id;\né;2\n"),
        ("p.csv", 'prompt\na, b\n"é"\n'),
        ("p.tsv", "id\tprompt\n1\ta, b\n2\té\n"),
        ("p.txt", "id\tprompt\n1\ta, b\n2\té\n"),
        ("p.txt", "a, b\n\n  \né"),
        ("p.txt", jsonl({"prompt": "a, b"}, {"prompt": "é"})),
    ],
)
def test_prompts_read_the_same_however_they_were_saved(prompts, name, content, bom, line_end):
    assert [row.text for row in prompts(name, bom + content.replace("\n", line_end))] == ["a, b", "é"]


def test_joined_files_may_each_start_with_a_byte_order_mark(prompts):
    assert [row.text for row in prompts("p.jsonl", '\ufeff"a"\n\ufeff"b"\n')] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("p.csv", 'id,prompt\r\n1,"say ""hi""\r\n\r\nnow"\r\n', 'say "hi"\n\nnow'),
        ("p.txt", "[INST] Hi [/INST]", "[INST] Hi [/INST]"),
        ("p.txt", "Read this, question, and reply", "Read this, question, and reply"),
        ("p.txt", "a\u2028b", "a\u2028b"),
        ("p.json", jsonl({"prompt": "Hi", "tags": ["x", "y"]}), "Hi"),
        ("p.json", jsonl({"messages": chat(("system", "Be brief"), ("user", "Hi"))}), "Be brief\n\nHi"),
        ("p.jsonl", jsonl({"instruction": "Sum", "input": "1 2", "output": "3", "text": "all"}), "Sum\n\n1 2"),
        ("p.jsonl", jsonl({"system": "Be brief", "prompt": "Hi"}), "Be brief\n\nHi"),
        ("p.jsonl", '{"prompt": "half \\ud83d"}', "half \ufffd"),
    ],
)
def test_one_prompt_stays_whole(prompts, name, content, text):
    assert [row.text for row in prompts(name, content)] == [text]


def test_a_chat_is_sent_up_to_its_last_request(prompts):
    history = [("system", "s"), ("user", "u"), ("assistant", "a")]
    turns = chat(*history, ("user", [{"type": "text", "text": "again"}]), ("assistant", None))
    (row,) = prompts("p.jsonl", jsonl({"messages": turns}))
    assert [(message.role, message.content) for message in row.messages] == [*history, ("user", "again")]


def test_sharegpt_gives_the_requests_of_each_chat_that_has_some(prompts):
    chats = [
        shared(("human", "one"), ("gpt", "reply"), ("human", "later")),
        shared(),
        shared(("gpt", "alone")),
        shared(("gpt", "split"), ("human", "two"), ("bing", "reply")),
    ]
    rows = prompts("p.json", json.dumps(chats))
    assert [[turn.text for turn in row.turns] for row in rows] == [["one", "later"], ["two"]]


def test_a_big_file_gives_the_same_sample_of_all_its_parts_each_time(prompts):
    content = "\n".join(map(str, range(12_000)))
    numbers = [int(row.text) for row in prompts("p.txt", content)]
    assert len(numbers) == 10_000
    assert numbers == sorted(set(numbers)) == [int(row.text) for row in prompts("p.txt", content)]
    assert numbers[0] < 100 < 11_900 < numbers[-1]


def test_the_sample_is_cut_to_its_size_limit(inputs, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_BYTES", 1000)
    assert 800 < len(inputs("workload: {dataset: FILE}", "p.txt", ("é" * 50 + "\n") * 100)["prompts"]) <= 1000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", '"a"\n\n{"prompt": "b\n"c"', "p.jsonl, line 3: is not valid JSON"),
        ("p.jsonl", '{"prompt": "a\n{"prompt": "b"}', "line 1: is not valid JSON"),
        ("p.json", '\n[\n"a",\n"b"\n"c"]', "line 5: is not valid JSON"),
        ("p.json", '["a", {"title": "b"}]', "row 2: has no prompt; put it under one of prompt"),
        ("p.json", '{"train": ["a"], "test": ["b"]}', "has no prompt"),
        ("t.csv", "input_length,output_length\n5,3\n,3\n", "line 3: `input_length` is empty"),
        ("t.csv", "input_length,output_length\n5,3\n5,\n", "line 3: has no output length"),
        ("t.jsonl", jsonl({"prompt_tokens": None, "output_length": 3}), "line 1: `prompt_tokens` is empty"),
        ("t.csv", "prompt,input_length,id\n,,1\n", "line 2: `prompt` and `input_length` are empty"),
        ("p.json", "[" * 50_000, "nested too deeply"),
        ("p.jsonl", '{"prompt": "a", "prompt": "b"}', "`prompt` twice"),
        ("p.jsonl", jsonl("a", {"prompt": " "}), "line 2: `prompt` is empty"),
        ("p.jsonl", jsonl({"prompt": 7}), "is not text"),
        ("p.jsonl", jsonl({"prompt": [1, 2]}), "expected text"),
        ("p.jsonl", jsonl({"messages": chat(("user", [{"type": "image_url"}]))}), "`image_url` is not an image"),
        ("p.jsonl", jsonl({"messages": chat(("user", "a"), ("ipython", "b"))}), "the role `ipython`"),
        ("p.jsonl", jsonl({"messages": chat(("assistant", "a"))}), "no message from the user"),
        ("p.csv", 'id,prompt\n1,"a\nb"\n2,c, d\n', "line 4: has 3 cell(s) where the header names 2"),
        ("p.csv", "prompt,id\na\nb,1\n", "line 2: has 1 cell(s)"),
        ("p.csv", 'id,prompt\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("p.csv", "a\nb\n", "has no header"),
        ("p.csv", "prompt,Prompt\na,b\n", "line 1: has `prompt` twice"),
        ("p.txt", "a\né".encode("cp1252"), "line 2: is not UTF-8"),
        ("p.txt", "a\nb".encode("utf-16-le"), "line 1: is not UTF-8"),
        ("p.txt", "a\nb".encode("utf-16"), "line 1: is not UTF-8"),
        ("p.txt", "\n", "has no prompts"),
        ("p.txt", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("p.yaml", "- a\n", ".yaml files are not supported"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_prompt_file_is_refused_with_its_line_and_the_remedy(prompts, name, content, message):
    with pytest.raises(BadInput, match=r"c\.yaml:3: workload\.dataset: ") as error:
        prompts(name, content)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("2 * 600 = <<2*600=1200>>1200\n#### 1,200\n", "1,200"),
        (0, "0"),
        (1e-7, "0.0000001"),
        ("1.2E+03", "1200"),
        (" Paris ", "Paris"),
    ],
)
def test_a_question_keeps_its_final_answer_alone(questions, written, answer):
    assert questions("q.jsonl", jsonl({"question": "Q?", "answer": written})) == [("Q?", answer)]


def test_questions_are_all_used(questions):
    content = "Question;Final Answer\n" + "".join(f"{n} + 0?;{n}\n" for n in range(10_001))
    assert questions("q.csv", content) == [(f"{n} + 0?", str(n)) for n in range(10_001)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.txt", "Q?", "line 1: expected a question with its answer"),
        ("q.json", "[]", "has no questions"),
        ("q.jsonl", jsonl({"question": "Q?"}), "has no answer"),
        ("q.jsonl", jsonl({"question": "Q?", "answer": "so\n####"}), "has no final answer"),
        ("q.jsonl", jsonl({"question": "Q?", "answer": "First add.\nIt is 3."}), "end it with ####"),
        ("q.jsonl", jsonl({"question": "Q?", "choices": ["x", "y"], "answer": 1}), "write them into the question"),
        ("q.csv", "question;answer\nQ?;1,5", "line 2: the answer 1,5 can be read in two ways"),
        ("q.csv", "question,answer\nQ?,(0.25)", "can be read in two ways"),
        ("q.csv", "question;answer\nQ?;1.234", "can be read in two ways"),
    ],
)
def test_a_bad_question_file_is_refused_with_its_line_and_the_remedy(questions, name, content, message):
    with pytest.raises(BadInput, match=r"goal\.accuracy\.dataset: ") as error:
        questions(name, content)
    assert message in str(error.value)


def test_accuracy_comes_from_questions_or_a_command_but_not_both(inputs):
    with pytest.raises(BadInput, match="either dataset or command"):
        inputs("goal: {accuracy: {dataset: FILE, command: echo 1}}", "q.csv", "question,answer\nQ?,1")


def test_check_exits_2_on_a_bad_file(tmp_path):
    (tmp_path / "p.jsonl").write_text('"a"\nb\n')
    (tmp_path / "c.yaml").write_text(SERVE + "workload: {dataset: p.jsonl}")
    command = [sys.executable, "-c", "from arbor_cli.main import main; main()", "check", tmp_path / "c.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "p.jsonl, line 2" in done.stderr


@pytest.fixture
def campaign(tmp_path):
    def campaign(name, content, fields=""):
        (tmp_path / name).write_text(content)
        (tmp_path / "c.yaml").write_text(SERVE + f"workload: {{dataset: {name}, {fields}}}")
        return load(tmp_path / "c.yaml")

    return campaign


@pytest.mark.parametrize(
    "content",
    [
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-05-10 00:00:01.5+00:00,20,4\n2024-05-10 00:00:00+00:00,1200,3",
        "Timestamp,Model,Request tokens,Response tokens\n5,a,1200,3\n6,a,7,0\n6.5,b,20,4\nTotal,,1227,7",
        "arrived_at;num_prefill_tokens;num_decode_tokens\n0;1.200;3\n1,5;20;4,0",
        jsonl(*({"timestamp": t, "input_length": i, "output_length": o} for t, i, o in [(0, 1200, 3), (1500, 20, 4)])),
    ],
    ids=["azure", "burstgpt", "vidur", "mooncake"],
)
def test_a_trace_is_read_in_its_own_units(prompts, content):
    rows = prompts("t.csv", content)
    assert [(row.time, row.lengths.tokens, row.output_tokens) for row in rows] == [(0, 1200, 3), (1.5, 20, 4)]


def test_the_size_of_a_block_follows_from_the_number_of_ids(prompts):
    (row,) = prompts("t.jsonl", jsonl({"input_length": 70, "hash_ids": [1, 2, 3, 4, 5]}))
    assert row.lengths.block_tokens == 16


@pytest.mark.parametrize(
    ("fields", "load"), [("", (2, None)), ("rate: 9", (9, None)), ("concurrency: 3", (None, 3))], ids=str
)
def test_a_trace_runs_at_its_own_rate_unless_a_load_is_given(campaign, fields, load):
    workload = campaign("t.csv", "timestamp_s,input_tokens\n0,5\n0.5,5\n1,5", fields).spec.workload
    assert (workload.rate, workload.concurrency) == load


@pytest.mark.parametrize(
    ("fields", "expected"),
    [("", (128, False)), ("output_tokens: 9", (9, None)), ("output_tokens: 9, ignore_eos: false", (9, False))],
)
def test_answers_end_naturally_unless_a_length_is_given(campaign, fields, expected):
    workload = campaign("p.txt", "Hello", fields).spec.workload
    assert (workload.output_tokens[1], workload.ignore_eos) == expected


def test_a_tools_schema_keeps_its_spelling_and_a_request_all_its_fields(prompts):
    tools = [
        {"type": "function", "function": {"name": "f", "parameters": {"properties": {"Bed-No": {}, "bed_no": {}}}}}
    ]
    body = {"messages": chat(("user", "a")), "tools": tools, "some_new_field": 3}
    assert prompts("p.jsonl", jsonl({"body": body}))[0].options == {"tools": tools, "some_new_field": 3}


def test_fields_that_are_not_sent_are_named(campaign):
    notes = campaign("p.jsonl", jsonl({"prompt": "a", "topic": "b", "instructions": "c"})).notes
    assert "workload.dataset: these fields are not sent: topic" in notes


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ([{"prompt": "a", "n": 4}], "n"),
        ([{"text": "a", "audio": "a.wav"}], "audio"),
        ([{"text": "a", "image": "c.yaml"}], "image"),
        ([{"body": {"prompt": "a", "temperature": "warm"}}], "temperature"),
        ([{"prompt": "a", "model": model, "max_tokens": 5} for model in "xy"], "model"),
        ([{"input_length": 5, "timestamp": time} for time in (0, 1.5, 3)], "timestamp"),
        ([{"turns": [{"text": "a"}, {"text": "b", "delay": 500}]}], "delay"),
        ([{"url": "/v1/embeddings", "body": {"input": "a"}}], "url"),
        ([{"body": {"prompt": "a", "model": model}} for model in "xy"], "model"),
        ([{"text": text, "session_id": 1} for text in "ab"], "session_id"),
        ([{"input_tokens": 5, "timestamp": 3}], "timestamp"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(prompts, rows, name):
    with pytest.raises(BadInput, match=f"`{name}`"):
        prompts("p.jsonl", jsonl(*rows))


def rows_of(campaign):
    return Prompts.model_validate_json(campaign.inputs["prompts"]).rows


def has_note(campaign, text):
    return any(text in note for note in campaign.notes)


@pytest.mark.parametrize("place", ["body", "extra_body"])
def test_unknown_fields_of_a_request_are_sent_but_for_credentials(campaign, place):
    sent = {"newField": 3, "allowed_token_ids": [1, 2], "prompt_cache_key": "tenant-seven"}
    secret = {"api_key": "hunter2", "extra_headers": {"X-Team": "hunter2"}, "gateway": {"password": "hunter2"}}
    row = {"body": {"prompt": "a", **sent, **secret}} if place == "body" else {"prompt": "a", place: sent | secret}
    read = campaign("p.jsonl", jsonl(row))
    assert rows_of(read)[0].options == sent
    assert has_note(read, "neither stored nor sent: api_key, extra_headers, gateway")
    assert "hunter2" not in f"{read.inputs} {read.notes}"


@pytest.mark.parametrize(
    "metadata",
    [
        {"prediction": "Paris"},
        {"prediction": 3},
        {"temperature": "warm"},
        {"tools": "hammer"},
        {"response_format": "essay"},
        {"functions": "sin, cos"},
        {"delay": "two days"},
        {"output_length": "short"},
        {"history": ["edited"]},
    ],
    ids=str,
)
def test_metadata_under_the_name_of_a_requests_field_is_not_sent(campaign, metadata):
    read = campaign("p.jsonl", jsonl({"prompt": "a", **metadata}))
    [row] = rows_of(read)
    assert (row.text, row.options, row.output_tokens) == ("a", None, None)
    assert has_note(read, f"not sent: {next(iter(metadata))}")


def test_what_a_flat_row_sends_is_named(campaign):
    read = campaign("p.jsonl", jsonl({"prompt": "a", "seed": 3, "priority": 2}))
    assert rows_of(read)[0].options == {"seed": 3}
    assert has_note(read, "only metadata: seed") and has_note(read, "not sent: priority")


def test_a_data_set_may_name_the_models_that_answered_it(campaign):
    assert has_note(campaign("p.jsonl", jsonl(*({"prompt": "a", "model": model} for model in "xy"))), "name 2 models")


def test_an_assumed_unit_of_time_is_stated(campaign):
    read = campaign("t.jsonl", jsonl(*({"input_length": 5, "timestamp": time} for time in (0, 3))))
    assert has_note(read, "`timestamp` is read as milliseconds")


@pytest.mark.parametrize(("more", "recorded"), [([], (20, 900)), (["c"], (9, 9))])
def test_rows_that_override_the_workloads_length_are_noted(campaign, more, recorded):
    rows = [{"prompt": "a", "max_tokens": 20}, {"prompt": "b", "output_length": 900}, *more]
    read = campaign("p.jsonl", jsonl(*rows), "output_tokens: 9")
    assert has_note(read, "20 to 900 tokens, which comes before workload.output_tokens")
    assert read.spec.workload.output_tokens == recorded
    assert output_range(rows_of(read), recorded) == (9 if more else 20, 900)


def test_a_system_message_between_two_replies_goes_with_the_next_request(prompts):
    turns = [("human", "one"), ("gpt", "a"), ("system", "Be brief"), ("gpt", "b"), ("human", "two")]
    [row] = prompts("p.jsonl", jsonl(shared(*turns)))
    assert [turn.text for turn in row.turns] == ["one", "Be brief\n\ntwo"]


def test_a_turn_gets_its_rows_length_and_never_another_turns(prompts):
    turns = [{"text": "a", "output_length": 7}, {"text": "b"}]
    rows = prompts("p.jsonl", jsonl({"turns": turns}, {"turns": turns, "max_tokens": 5}))
    assert [[turn.output_tokens for turn in row.turns] for row in rows] == [[7, None], [7, 5]]


@pytest.mark.parametrize(
    ("engine", "image", "frozen"),
    [
        ("vllm", "data:image/png;base64,AAAA", None),
        ("vllm", "http://127.0.0.1:1/a.png", "--mm-processor-cache-gb"),
        ("sglang", "data:image/png;base64,AAAA", "env:SGLANG_VLM_CACHE_SIZE_MB"),
    ],
)
def test_a_cache_that_would_know_repeated_images_is_frozen(paste, folder, engine, image, frozen):
    (folder / "p.jsonl").write_text(jsonl({"prompt": "a", "image": image}))
    read = paste(f"{engine} serve m", fleet=True, sections={"workload": {"dataset": "p.jsonl"}}, engine=engine)
    assert frozen in read.spec.goal.frozen if frozen else not read.spec.goal.frozen
    assert has_note(read, "images repeat every 1 request") == bool(frozen)


def test_parquet_gives_nested_rows_and_times_with_a_zone(prompts, tmp_path):
    query = "SELECT [{'role': 'user', 'content': 'Hi', 'name': NULL}] AS messages, now() AS \"Time stamp\""
    duckdb.sql(query).write_parquet(str(tmp_path / "made"))
    (row,) = prompts("p.parquet", (tmp_path / "made").read_bytes())
    assert (row.text, row.messages[0].extras) == ("Hi", None)


@pytest.mark.parametrize(
    ("name", "content"), [("p.parquet", b"PAR1 cut"), ("p.txt.gz", gzip.compress(b"a\nb", mtime=0)[:-6])]
)
def test_a_damaged_container_is_refused(prompts, name, content):
    with pytest.raises(BadInput, match="download it again"):
        prompts(name, content)


def test_a_row_of_totals_is_not_a_question(questions):
    assert questions("q.csv", "question,answer\nTotal of 1 and 2?,3\nTotal,3\n") == [("Total of 1 and 2?", "3")]
