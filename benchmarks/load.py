"""Eight clients send 2,000 requests to `knee-oa`'s champion, a tenth of them bad.

python -m benchmarks.load, in a workspace
"""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL

import psutil

import kneeml
from benchmarks.speed.commands import crops
from tests.end_to_end.shell import as_text, served

CLIENTS, REQUESTS, KNEES = 8, 2000, 97


def body_of(image):
    return json.dumps({"dataframe_records": [{"image": image}]})


def request(number):
    """Whether the server's answer to this request is the right one."""
    data, probability = knees[number % len(knees)]
    good, is_bad = body_of(as_text(data)), number % 10 == 9
    bad = [good[:-20], body_of("no base64!"), body_of(as_text(data[:999])), body_of([[1]])]
    status, text = server.send(bad[number // 10 % len(bad)] if is_bad else good)
    (answer,) = json.loads(text).get("predictions", [{}])
    if number % 200 == 199:
        family = psutil.Process(server.process.pid).children(recursive=True)
        memory.append(max(process.memory_info().rss for process in family) >> 20)
    if is_bad:
        return "bad, refused" if status == 400 or answer["status"] == "refused" else "bad, ANSWERED"
    return "good, right" if answer.get("probability") == probability else "good, WRONG"


if __name__ == "__main__":
    paths, memory = crops()["file_image"][:KNEES], []
    offline = kneeml.load_model("knee-oa").predict(*paths)["probability"]
    knees = [(Path(path).read_bytes(), p) for path, p in zip(paths, offline, strict=True)]
    with served(".", "knee-oa", output=DEVNULL) as server, ThreadPoolExecutor(CLIENTS) as pool:
        start = time.monotonic()
        print(dict(Counter(pool.map(request, range(REQUESTS)))))
    print(f"{REQUESTS / (time.monotonic() - start):.1f} requests a second")
    print(f"The server's MiB after each 200 requests: {memory}")
