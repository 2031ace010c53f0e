from arbor_profiler.process.output import Output, error_excerpt
from arbor_profiler.process.secrets import Secrets


def test_a_long_log_keeps_its_ends_and_its_cause_and_no_part_of_a_secret():
    output = Output(Secrets({"MY_TOKEN": "abcdefghij"}), bytes_per_end=400)
    output.write(b"\x1b[31merror: the cause\n")
    for _ in range(1000):
        output.write(b"abcdefghij\n")
    output.write(b"goodbye\n")
    assert len(output.text()) < 1000 and not {"abc", "hij"} & {line[:3] for line in output.text().split()}
    assert error_excerpt(output.text()) == ("error: the cause", "${MY_TOKEN}", "goodbye")


def test_an_inherited_mode_is_not_hidden_as_a_secret():
    secrets = Secrets({"AUTH_MODE": "disabled", "DB_PASS": "hunter2-hunter2"})
    assert secrets.redact("shift is disabled; hunter2-hunter2") == "shift is disabled; ${DB_PASS}"


def test_a_key_that_is_also_a_word_alters_no_other_word():
    secrets = Secrets({"A": "heron-small", "B": "auto"})
    secrets.resolve("${A} ${B}")
    ordinary = "./heron-small/m.gguf heron-small.gguf heron-smaller --enable-auto-tool-choice dtype=auto {auto,fp8}"
    assert secrets.redact(ordinary) == ordinary
    assert secrets.redact("'api_key': ['heron-small', 'auto']") == "'api_key': ['${A}', '${B}']"
    assert secrets.redact("Bearer auto; \x1b[31mheron-small.") == "Bearer ${B}; \x1b[31m${A}."


def test_an_engines_help_loses_only_random_keys():
    secrets = Secrets({"API_KEY": "bfloat16", "HF_TOKEN": "a1b2c3d4e5f6g7"})
    assert secrets.redact("{bfloat16} xa1b2c3d4e5f6g7", keep_words=True) == "{bfloat16} x${HF_TOKEN}"


def test_a_hosts_own_settings_can_be_published_but_not_its_secrets():
    secrets = Secrets({"TP": "2", "API_KEY": "1234", "LICENCE": "open-sesame"})
    assert secrets.resolve_settings("${TP} ${API_KEY} ${LICENCE}") == "2 ${API_KEY} ${LICENCE}"
