import os
import shutil
import subprocess
import sys
from pathlib import Path

import kneeml
from tests.films import as_dicom, as_jpeg
from tests.helpers import crop, save

PROGRAM = """import dl, copied.runtime.imaging, pydicom, gdcm, DLFCN, sys
from copied.runtime.imaging.radiograph import read_radiograph
assert sys.modules["dl"] is dl and gdcm.Reader
print(read_radiograph(open("coded.dcm", "rb").read()).stored.shape)"""


def test_a_copied_runtime_decodes_beside_modules_that_gdcm_mistakes(tmp_path):
    for name in ("runtime", "core"):
        shutil.copytree(Path(kneeml.__file__).with_name(name), tmp_path / "copied" / name)
    (tmp_path / "dl").mkdir()
    save(tmp_path / "DLFCN.py", "")
    as_jpeg(as_dicom(crop()), tmp_path)
    # The process that decodes lossless JPEG inherits this path.
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM]
    assert subprocess.check_output(command, cwd=tmp_path, env=variables) == b"(224, 224)\n"


def test_compressing_after_an_early_import_of_gdcm_does_not_abort():
    program = "import kneeml, gdcm, zlib; zlib.compress(bytes(9999))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
