import pytest

from arbor_schemas.secrets import UNKNOWN_VALUE, holds_secret, is_secret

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
