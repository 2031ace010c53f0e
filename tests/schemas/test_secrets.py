import subprocess
from pathlib import Path

import pytest

from arbor_profiler.engines.support import llama_help
from arbor_schemas.secrets import UNKNOWN_VALUE, holds_secret, is_secret

FACTS = Path(__file__).parents[1] / "gpu_host/facts"
VALUE = "open-sesame-42"
SECRETS = ["--api-key", "--hf-token", "-hft", "apiKey", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "DB_PASS", "Authorization"]
SECRETS += ["GHTOKEN", "licensekey", "AUTH_HEADER", "TOKEN_PROD", "S3_ACCESS_KEY_ID"]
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


def test_a_secret_is_found_inside_a_value():
    assert holds_secret("--extra-config", '{"store": {"api_key": "x"}}')
    assert holds_secret("--model", "https://me:word@example.invalid/m")
    assert not holds_secret("--compilation-config", '{"pass_config": {"fuse_allreduce_rms": true}}')


def secrets_among(names):
    return {name for name in names for value in (VALUE, "a1b2c3d4e5f6g7h8", "x") if holds_secret(name, value)}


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
