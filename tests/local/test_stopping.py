import os
import signal
import threading

import pytest

from tests.local.foreground import Up, alive, call, delivers, eventually, send_webhook, subscriber


def test_ctrl_c_finishes_the_attempt_in_flight_a_second_signal_does_not_and_neither_leaves_a_process(tmp_path):
    answer = threading.Event()
    with Up(tmp_path) as up, subscriber(answer.wait) as (url, bodies):
        job_url, key = send_webhook(up.ready().url, up.key, url), up.key
        eventually(lambda: bodies)
        ingest, postgres = up.member("ingest"), up.member("postgres")
        os.killpg(up.process.pid, signal.SIGINT)
        eventually(lambda: not alive(ingest))
        assert alive(postgres)
        answer.set()
        assert up.exit_code() == 0
        assert up.children() == []
        with Up(tmp_path, port=up.port) as again:
            again.ready()
            assert call(job_url, key)["data"]["status"] == "completed"
            assert len(bodies) == 1

            answer.clear()
            send_webhook(again.url, key, url)
            eventually(lambda: len(bodies) == 2)
            eventually(lambda: again.process.poll() is not None or again.process.terminate(), timeout_seconds=30)
            answer.set()
            assert again.children() == []


@pytest.mark.parametrize(("starting", "number"), [("postgres", signal.SIGTERM), ("ingest", signal.SIGHUP)])
def test_a_signal_during_start_up_leaves_no_process(tmp_path, starting, number):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, `up` would rightly go on ignoring it.
    with Up(tmp_path) as up:
        eventually(lambda: up.children() and list(up.data_dir.glob(f"*/{starting}.process")))
        up.process.send_signal(number)
        assert up.exit_code() == 0
        assert up.children() == []
        assert "Traceback" not in up.output


def test_a_start_after_sigkill_finds_all_data_and_stops_survivors(tmp_path):
    with Up(tmp_path) as first, subscriber() as (url, _):
        job_url, key = send_webhook(first.ready().url, first.key, url), first.key
        first.process.kill()
        first.process.wait()
        assert first.children()
        with Up(tmp_path, port=first.port) as second:
            second.ready()
            assert first.children() == []
        with Up(tmp_path, port=first.port) as after_the_whole_tree_was_killed:
            after_the_whole_tree_was_killed.ready()
            assert call(job_url, key)["data"]["payload"] == {"n": 1}
            assert delivers(first.url, key)
