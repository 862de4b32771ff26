import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.end_to_end.shell import program, started


@contextmanager
def review_links(folder, count, *command, **settings):
    """The links that `kneeml review` prints. It is killed at the end."""
    with started(folder, *command, output=subprocess.PIPE, **settings) as process:
        printed = ""
        with process.stdout, process.stderr:
            for line in process.stdout:
                printed += line.decode()
                if len(links := re.findall(r"http://\S+", printed)) == count:
                    yield links
                    return
            raise AssertionError(printed + process.stderr.read().decode())


@contextmanager
def review_link(folder, *command, **settings):
    with review_links(folder, 1, *command, **settings) as (link,):
        yield link


@contextmanager
def browser():
    offline = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        expect.set_options(timeout=90_000)
        yield chromium.new_context(viewport={"width": 1300, "height": 900}).new_page()
