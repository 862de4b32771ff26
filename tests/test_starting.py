"""`kneeml predict` starts without the libraries that it does not use."""

import subprocess
import sys

from tests.films import as_dicom, film
from tests.helpers import save

PROGRAM = """import sys
from contextlib import suppress
from kneeml.cli.main import main
with suppress(SystemExit):
    main()
unused = "gdcm jinja2 matplotlib mlflow pandas pyarrow requests ruamel scipy torch pydicom.examples"
print("loaded:", [name for name in unused.split() if name in sys.modules])
import gdcm, pydicom.examples
print("later:", pydicom.examples.ct.Modality, hasattr(gdcm, "Image"))
"""


def test_a_film_is_scored_without_them_and_they_can_be_imported_later(tmp_path):
    save(tmp_path / "a.dcm", as_dicom(film()[0]))
    # So many knees are also judged for drift.
    command = [sys.executable, "-c", PROGRAM, "predict", "starter", *["a.dcm"] * 10]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "20 scored, 0 refused" in done.stderr, done.stderr
    assert done.stdout.splitlines()[-2:] == ["loaded: []", "later: CT True"]
