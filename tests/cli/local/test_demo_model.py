import json
import socket
import subprocess
import time
from urllib.request import ProxyHandler, Request, build_opener

import huggingface_hub
import pytest
from ruamel.yaml import YAML

from arbor_cli.local import demo
from arbor_cli.local.demo import model
from arbor_cli.local.programs import cache
from arbor_schemas.errors import Failed


def call(url, **body):
    request = Request(url, json.dumps(body).encode() if body else None, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)


def is_ready(url):
    try:
        return call(f"{url}/health")["status"] == "ok"
    except OSError:
        return False


@pytest.fixture(scope="module")
def url(llama_server, smol_model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([llama_server, "-m", smol_model, "--port", str(port), "-c", "512", "-t", "1"]) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def test_the_model_continues_a_pattern(url):
    prompt = "alpha 17, bravo 42, charlie 93. Again: alpha 17, bravo 42,"  # copying needs the positions to be right
    answer = call(f"{url}/v1/completions", prompt=prompt, max_tokens=6, temperature=0)
    assert answer["choices"][0]["text"].startswith(" charlie 93")


def test_the_model_answers_a_question_and_stops(url):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    answer = call(f"{url}/v1/chat/completions", messages=messages, max_tokens=40, temperature=0)["choices"][0]
    assert "Paris" in answer["message"]["content"]
    assert answer["finish_reason"] == "stop"


def test_special_tokens_stay_whole_and_numbers_split_into_digits(url):
    tokens = call(f"{url}/tokenize", content="<|im_start|>in 1984", add_special=True, with_pieces=True)["tokens"]
    assert [token["piece"] for token in tokens] == ["<|im_start|>", "in", " ", "1", "9", "8", "4"]


def test_the_demo_campaign_serves_the_model(llama_server, smol_model):
    campaign = YAML(typ="safe").load(demo.campaign())
    assert campaign["serve"]["command"] == [str(llama_server), "-m", str(smol_model)]


def test_a_failed_download_is_explained_and_leaves_no_model(tmp_path, monkeypatch):
    def refuse(repository, file):
        raise ConnectionError("no route")

    monkeypatch.setattr(cache, "root", lambda: tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(Failed, match="SmolLM2-135M-Instruct: no route"):
        model.fetch()
    assert not list(tmp_path.rglob("*.gguf"))
