"""When the supervisor stops and starts its server. `sleep` stands in for nats-server."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from arbor_eventstore.broker import supervisor as module
from arbor_eventstore.broker.supervisor import Status, Supervisor


@pytest.fixture
def disk(monkeypatch):
    usage = SimpleNamespace(total=1 << 30, free=1 << 29)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


@pytest.fixture
def supervise(tmp_path, disk, monkeypatch, request):
    monkeypatch.setattr(module, "_MIN_START_INTERVAL", 0)

    def make(stop_when_disk_full=True):
        options = {"output": subprocess.DEVNULL, "stop_timeout": 5, "stop_when_disk_full": stop_when_disk_full}
        supervisor = Supervisor(["sleep", "60"], tmp_path, **options)
        request.addfinalizer(supervisor.stop)
        return supervisor

    return make


def test_a_server_that_exited_stays_down_until_a_restart_is_requested(supervise):
    supervisor = supervise()
    assert supervisor.check() is Status.RUNNING
    supervisor.stop()
    assert [supervisor.check(), supervisor.check()] == [Status.EXITED, Status.EXITED]
    supervisor.request_restart()
    assert supervisor.check() is Status.RUNNING and supervisor.running


def test_starts_are_spaced_out(supervise, monkeypatch):
    monkeypatch.setattr(module, "_MIN_START_INTERVAL", 3600)
    supervisor = supervise()
    assert supervisor.check() is Status.RUNNING
    supervisor.request_restart()
    assert [supervisor.check(), supervisor.check()] == [Status.RESTARTING, Status.RESTARTING]
    assert not supervisor.running


def test_a_deployments_server_is_down_while_the_disk_is_full(supervise, disk):
    supervisor = supervise(stop_when_disk_full=True)
    supervisor.start()
    disk.free = 0
    assert supervisor.check() is Status.DISK_FULL and not supervisor.running
    disk.free = disk.total
    assert supervisor.check() is Status.RUNNING and supervisor.running


def test_a_homes_server_stays_up_on_a_full_disk_and_is_restarted_once_there_is_room(supervise, disk):
    supervisor = supervise(stop_when_disk_full=False)
    supervisor.start()
    disk.free = 0
    assert supervisor.check() is Status.DISK_FULL and supervisor.running
    disk.free = disk.total
    assert [supervisor.check(), supervisor.check()] == [Status.RESTARTING, Status.RUNNING]
