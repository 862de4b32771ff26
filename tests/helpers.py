import io
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import packages_distributions, requires
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from ruamel.yaml import YAML

from kneeml.data.phantoms.xray_anatomy import draw_crop
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.hashing import hash_code
from kneeml.runtime.settings import Settings
from kneeml.workspace.params.recipe import put


def crop(seed=0, grade=0, side="R"):
    return draw_crop(grade, side, 1.0, np.random.default_rng(seed))


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def save(path, content):
    """Write text, bytes or an image, and any folders on the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = encode(content) if isinstance(content, np.ndarray) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def set_params(changes, path):
    """`changes` has dotted keys, and `path` is a params.yaml."""
    yaml = YAML()
    document = yaml.load(path)
    for dotted, value in changes.items():
        put(document, dotted, value)
    yaml.dump(document, path)


def reseal(package):
    """Give a package whose code was edited the id that it would have been packaged with."""
    (code,) = package.glob("code/kneeml_*")
    Bundle.seal(package / BUNDLE, replace(Settings.load(package / BUNDLE), code=hash_code(code)))


def damaged(data, count):
    """Seeded copies that are cut short, or have bytes changed, mostly where headers lie."""
    random = np.random.default_rng(len(data))
    for number in range(count):
        copy, reach = np.frombuffer(data, np.uint8).copy(), min(len(data), 4 ** (number % 8 + 3))
        if number % 5:
            copy[random.integers(reach, size=3)] = random.choice([0, 255, *random.bytes(2)], 3)
        yield copy.tobytes() if number % 5 else data[: random.integers(reach)]


def in_another_process(work, *arguments):
    """Its exit code. One that hangs is killed."""
    process = get_context("fork").Process(target=work, args=arguments)
    process.start()
    process.join(60)
    process.kill()
    return process.exitcode


def capped(function):
    """Run a test module's function in a process with 1.2 GB and three minutes of processor."""
    code = f"import {function.__module__} as module; module.{function.__name__}()"
    limits = ["env", "-u", "GLIBC_TUNABLES", "prlimit", "--data=1200000000", "--cpu=180"]
    command = [*limits, sys.executable, "-c", code]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def snapshot(folder):
    """By name, each file's bytes, each link's target, and any pipe."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            found[name] = path.readlink()
        elif not path.is_dir():
            found[name] = path.read_bytes() if path.is_file() else "pipe"
    return found


def modules_outside(requirements):
    """The installed ones that an environment with just these requirements would lack."""
    waiting, present = list(map(Requirement, requirements)), set()
    while waiting:
        present.add(name := canonicalize_name(waiting.pop().name))
        needs = map(Requirement, requires(name) or [])
        waiting += [need for need in needs if not need.marker or need.marker.evaluate()]
    others = {
        module
        for module, distributions in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, distributions))
    }
    return sorted(others - sys.stdlib_module_names - {"kneeml"})
