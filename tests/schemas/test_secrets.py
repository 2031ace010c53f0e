import subprocess
from pathlib import Path

import pytest

from arbor_profiler.engines.support import llama_help
from arbor_schemas.secrets import UNKNOWN_VALUE, holds_secret, is_secret, may_be_secret

FACTS = Path(__file__).parents[1] / "gpu_host/facts"
VALUE = "open-sesame-42"
SECRETS = ["--api-key", "--hf-token", "-hft", "apiKey", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "DB_PASS", "Authorization"]
SECRETS += ["GHTOKEN", "licensekey", "AUTH_HEADER", "TOKEN_PROD", "S3_ACCESS_KEY_ID"]
SECRETS += ["METRICS_TOKEN", "GRAPH_TOKEN", "CONFIG_KEY", "DOCKER_AUTH_CONFIG", "SINGLE_USE_TOKEN"]
ORDINARY = [
    "--speculative-token-map",
    "pass_config",
    "-cc.pass_config",
    "--pad-token",
    "TOKENIZERS_PARALLELISM",
    "--max-num-batched-tokens",
    "--max-total-tokens",
    "--tokenizer",
    "--tokenizer-mode",
    "--num-speculative-tokens",
    "--kv-cache-dtype",
    "--ssl-keyfile",
    "--api-key-file",
    "--model",
    "VLLM_MAX_TOKENS_PER_EXPERT",
    "LLAMA_ARG_CACHE_TYPE_K",
    "OMP_NUM_THREADS",
]


@pytest.mark.parametrize("name", SECRETS)
def test_a_secret_is_known_by_its_name(name):
    assert is_secret(name, VALUE) and is_secret(name)


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("value", ["8192", "org/some-long-name", UNKNOWN_VALUE])
def test_an_ordinary_setting_is_no_secret(name, value):
    assert not holds_secret(name, value)


@pytest.mark.parametrize("name", ["TOKEN_MAP", "AUTH_TYPE", "NO_LIMIT_KEY_2", "--pad-token"])
def test_a_random_value_overrules_a_tuning_word(name):
    assert is_secret(name, "a1b2c3d4e5f6g7h8") and not is_secret(name, "ordinary-word")


def test_a_wider_test_is_used_where_a_false_alarm_costs_less():
    assert is_secret("API_KEYS", "123456,654321")
    assert holds_secret("VLLM_LICENCE_KEY", "123456") and not is_secret("VLLM_LICENCE_KEY", "123456")
    assert may_be_secret("PGPASS", "123456") and not holds_secret("PGPASS", VALUE)
    assert not may_be_secret("MAX_TOKEN_LEN", "4096") and not may_be_secret("TOKENIZER", "acme/heron")


def test_a_secret_is_found_inside_a_value():
    assert holds_secret("--extra-config", '{"store": {"api_key": "x"}}')
    assert holds_secret("--model", "https://me:word@example.invalid/m")
    assert not holds_secret("--compilation-config", '{"pass_config": {"fuse_allreduce_rms": true}}')


def secrets_among(names):
    return {
        name for name in names for value in (VALUE, "/hub/a1b2c3d4e5f6g7h8/map.pt", "x") if holds_secret(name, value)
    }


def listed_names(file):
    lines = (FACTS / file).read_text().splitlines()
    return [name for line in lines if not line.startswith(("#", "[")) for name in line.partition("|")[0].split()]


@pytest.mark.parametrize(
    ("file", "secrets"),
    [
        ("vllm-flags.txt", "--api-key --hf-token"),
        ("vllm-variables.txt", "VLLM_API_KEY"),
        ("sglang-flags.txt", "--api-key --admin-api-key --ssl-keyfile-password"),
        ("sglang-variables.txt", "SGLANG_ADMIN_API_KEY"),
    ],
)
def test_of_every_name_that_an_engine_reads_only_its_credentials_are_secrets(file, secrets):
    assert secrets_among(listed_names(file)) == set(secrets.split())


def test_the_same_holds_for_llama_server(llama_server):
    flags, _ = llama_help.parse(subprocess.check_output([llama_server, "--help"], text=True))
    names = [name for flag in flags for name in (*flag.names, flag.variable)]
    assert len(flags) > 100
    assert secrets_among(names) == {"--api-key", "LLAMA_API_KEY", "--hf-token", "-hft", "HF_TOKEN"}
