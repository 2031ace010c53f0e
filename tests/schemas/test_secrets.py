import pytest

from arbor_schemas.secrets import UNKNOWN_VALUE, is_secret, is_unsafe_for_sandbox, is_unsafe_to_log

VALUE = "open-sesame-42"
SECRETS = ["--api-key", "--hf-token", "-hft", "apiKey", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "DB_PASS", "Authorization"]
ENDING_LIKE_SECRETS = ["GHTOKEN", "licensekey", "PAD_TOKEN"]
CONTAINING_SECRET_WORDS = ["API_KEY_FILE", "OAUTHLIB_STATE", "KEYRING", "TOKENIZERS_PARALLELISM"]
ORDINARY = [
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


def verdicts(name, value=VALUE):
    return is_secret(name, value), is_unsafe_to_log(name, value), is_unsafe_for_sandbox(name)


@pytest.mark.parametrize("name", SECRETS)
def test_a_secret_is_hidden_everywhere(name):
    assert verdicts(name) == verdicts(name, UNKNOWN_VALUE) == (True, True, True)


@pytest.mark.parametrize("name", ENDING_LIKE_SECRETS)
def test_a_name_that_only_ends_like_a_secrets_stays_in_the_command_but_not_in_the_log(name):
    assert verdicts(name) == verdicts(name, "x") == (False, True, True)


@pytest.mark.parametrize("name", CONTAINING_SECRET_WORDS)
def test_any_hint_of_a_secret_keeps_a_variable_from_patched_code(name):
    assert verdicts(name) == (False, False, True)


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("value", ["8192", "org/some-long-name", UNKNOWN_VALUE])
def test_an_ordinary_setting_is_no_secret(name, value):
    assert verdicts(name, value) == (False, False, False)
