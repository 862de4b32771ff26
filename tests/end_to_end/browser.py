import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.end_to_end.shell import program, started


@contextmanager
def review_link(folder, *command, **settings):
    """The link that `kneeml review` prints. It is killed at the end."""
    with started(folder, *command, output=subprocess.PIPE, **settings) as process:
        printed = ""
        with process.stdout, process.stderr:
            for line in process.stdout:
                if link := re.search(r"http://\S+", printed := printed + line.decode()):
                    yield link[0]
                    return
            raise AssertionError(printed + process.stderr.read().decode())


@contextmanager
def browser():
    offline = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        expect.set_options(timeout=90_000)
        yield chromium.new_page(viewport={"width": 1300, "height": 900})
