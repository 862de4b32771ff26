"""PostgreSQL, S3, Dask and Prefect, each on a loopback port of its own."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3

from tests.end_to_end.shell import free_port, listens, program, started, until


@contextmanager
def postgres(*databases):
    """Gives each database's URL."""
    tools = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
    user, port = "postgres" if os.geteuid() == 0 else None, str(free_port())
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        initdb = [tools / "initdb", "-A", "trust", "-U", "lab", "-E", "UTF8", "--no-sync", folder]
        subprocess.run(initdb, user=user, cwd=folder, check=True)
        command = [tools / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", ""]
        server, there = subprocess.Popen(command, user=user), ["-h", "127.0.0.1", "-p", port]
        try:
            until(lambda: subprocess.call([tools / "pg_isready", *there]) == 0, server)
            for name in databases:
                subprocess.run([tools / "createdb", *there, "-U", "lab", name], check=True)
            yield [f"postgresql+psycopg2://lab@127.0.0.1:{port}/{name}" for name in databases]
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


@contextmanager
def s3(bucket):
    """Gives the settings that reach it, and the bucket."""
    port = free_port()
    command = [program("moto_server"), "-H", "127.0.0.1", "-p", port]
    with started(None, *command, output=subprocess.DEVNULL) as server:
        until(lambda: listens(port), server)
        url, session = f"http://127.0.0.1:{port}", boto3.Session("test", "test", None, "us-east-1")
        settings = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        yield settings, session.resource("s3", endpoint_url=url).create_bucket(Bucket=bucket)


@contextmanager
def prefect_server(folder):
    """The server that Prefect itself starts for a flow that has none. Gives its API's address."""
    port = free_port()
    command = "uvicorn --factory prefect.server.api.server:create_app --host 127.0.0.1 --port"
    settings = {"PREFECT_HOME": str(folder), "PREFECT_UI_ENABLED": "0"}
    settings |= {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT__SERVER_FINAL": "1"}
    settings["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"
    with started(folder, *command.split(), port, output=subprocess.DEVNULL, **settings) as server:
        until(lambda: listens(port), server)
        yield f"http://127.0.0.1:{port}/api"


@contextmanager
def dask(folder):
    """A scheduler with two workers. Gives its address."""
    port, tool = free_port(), program("dask")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        scheduler = stack.enter_context(started(folder, tool, "scheduler", "--port", port, *local))
        until(lambda: listens(port), scheduler)
        address = f"tcp://127.0.0.1:{port}"
        for _ in range(2):
            options = ["--nthreads", "1", "--no-nanny", *local]
            stack.enter_context(started(folder, tool, "worker", address, *options))
        yield address
