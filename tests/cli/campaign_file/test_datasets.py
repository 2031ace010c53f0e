import json
import subprocess
import sys

import pytest

from arbor_cli.campaign_file import load
from arbor_cli.campaign_file.datasets import prompts as sampling
from arbor_schemas.datasets import Prompts, Questions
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


def test_sharegpt_gives_the_first_request_of_each_chat_that_has_one(prompts):
    chats = [
        shared(("human", "one"), ("gpt", "reply"), ("human", "later")),
        shared(),
        shared(("gpt", "alone")),
        shared(("gpt", "split"), ("human", "two"), ("bing", "reply")),
    ]
    assert [row.text for row in prompts("p.json", json.dumps(chats))] == ["one", "two"]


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
        ("p.json", "[" * 50_000, "nested too deeply"),
        ("p.jsonl", '{"prompt": "a", "prompt": "b"}', "`prompt` twice"),
        ("p.jsonl", jsonl("a", {"prompt": " "}), "line 2: `prompt` is empty"),
        ("p.jsonl", jsonl({"prompt": 7}), "is not text"),
        ("p.jsonl", jsonl({"prompt": [1, 2]}), "expected text"),
        ("p.jsonl", jsonl({"messages": chat(("user", [{"type": "image_url"}]))}), "has an image"),
        ("p.jsonl", jsonl({"messages": chat(("user", "a"), ("tool", "b"))}), "has a tool call"),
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
