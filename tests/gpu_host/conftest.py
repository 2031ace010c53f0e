"""Hosts, and servers on them."""

import json
import socket
import subprocess
import urllib.error
import urllib.request
from functools import partial

import pytest

from tests.gpu_host.host import COMPILER, Host


class Running:
    def __init__(self, process, port):
        self.process = process
        self.port = port
        self.log = ""
        for line in process.stdout:  # until it is ready, or has exited
            self.log += line
            if "startup complete" in line:
                break

    def call(self, path, body=None):
        """The status and the text."""
        data = None if body is None else json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{path}", data) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


@pytest.fixture
def build_host(tmp_path):
    if not COMPILER:
        pytest.skip("the stand-in for NVML needs a C compiler")
    return partial(Host.build, tmp_path / "host", compile_seconds=0, speedup=50)


@pytest.fixture
def start():
    processes = []

    def start(host, command, **variables):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        words = [*command.split(), "--port", str(port)]
        env = host.environment() | variables
        processes.append(subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return Running(processes[-1], port)

    yield start
    for process in processes:
        process.kill()
        process.communicate()
