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
