import shutil
from pathlib import Path

import numpy as np
import pytest

from kneeml.data.manifest import read_csv, used
from kneeml.data.phantoms.exams import draw_exam, write_phantoms
from kneeml.data.phantoms.mri_anatomy import draw_knee
from kneeml.data.readers.mri.sources import find_cases, read_source
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.pipeline.params_file import write_preset
from kneeml.pipeline.stages.index import index
from kneeml.pipeline.stages.validate import validate
from kneeml.workspace.params.schema import Selection
from tests.helpers import save
from tests.runtime.mri.hospital import Scanner
from tests.scanner import PLANES, as_nifti, as_npy, as_slices, as_study, displayed
from tests.stages import prepare_data

KNEE = draw_knee(False, False, False, np.random.default_rng(0)) * 15
COLUMNS = ["case", "split", "label_acl", "label_meniscus", "label_abnormal"]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    write_phantoms(folder := tmp_path_factory.mktemp("drawn"), seed=0, count=5, size=64)
    return folder / "MRNet-v1.0"


@pytest.fixture
def mrnet(drawn, tmp_path):
    return shutil.copytree(drawn, tmp_path / "mrnet")


def manifest(workspace, name):
    index(workspace, name)
    return read_csv(workspace.dataset(name).manifest)


def test_both_mrnet_layouts_give_the_drawn_labels(mrnet, tmp_path):
    redivis = tmp_path / "MRNet knee MRI's"
    for path in mrnet.glob("*/*/*.npy"):
        save(redivis / path.parent.name / path.name, path.read_bytes())
    for path in mrnet.glob("*.csv"):
        first, _, rest = path.read_text().partition("\n")
        header = ",".join(f'"_{cell}"' for cell in first.split(","))
        save(redivis / path.name.replace("-", "_"), f"{header}\n{rest}")
    save(redivis / "train.csv", "file_id,file_name,size\nabc,0000.npy,12\n")
    truth = [
        [
            f"{n:04}",
            "train" if n < 4 else "test",
            *(f"{v:d}" for v in draw_exam(0, n, 8).labels.values()),
        ]
        for n in range(5)
    ]
    for folder in (mrnet, redivis):
        assert read_source(folder, Selection()).cases[COLUMNS].to_numpy().tolist() == truth


def test_labels_saved_by_a_spreadsheet(mrnet):
    save(mrnet / "train-acl.csv", "ACL tears\nexam;label\n0;1\n1;0,0\n\n2;TRUE\n3;\n")
    assert list(read_source(mrnet, Selection()).cases["label_acl"][:4]) == ["1", "0", "1", ""]


@pytest.mark.parametrize(
    ("rows", "message"), [("0000,1\n0000,0\n", "two values"), ("0000,1\noops,1\n", "row 2")]
)
def test_unclear_labels_are_refused(mrnet, rows, message):
    save(mrnet / "train-acl.csv", rows)
    with pytest.raises(KneemlError, match=f"train-acl.csv.*{message}"):
        read_source(mrnet, Selection())


def test_another_label_is_a_model_of_its_own(workspace, mrnet):
    save(mrnet / PHANTOM_MARK, "")  # Or so few exams would get no model.
    zipped = Path(shutil.make_archive(mrnet, "zip", mrnet))
    add(workspace, zipped)
    add(workspace, zipped, label="meniscus")
    labels = {name: model.label for name, model in workspace.params().models.items()}
    assert labels == {"knee-acl": "acl", "knee-meniscus": "meniscus"}
    assert len(used(manifest(workspace, "mrnet"))) == 5


def test_a_table_of_mixed_forms_and_its_own_views(workspace, tmp_path):
    save(tmp_path / "in/a.nii", as_nifti(KNEE, "sagittal"))
    save(tmp_path / "in/a.npy", as_npy(displayed(KNEE, "coronal")))
    for number, data in enumerate(as_slices(KNEE[::-1], "sagittal")):
        save(tmp_path / f"in/b/{number}", data)
    rows = "Exam,Label,Site,Sag T2,Coronal\n01,yes,Leeds,a.nii,a.npy\n02,0,York,b,\n"
    add(workspace, save(tmp_path / "in/exams.csv", rows))
    write_preset(workspace, "cpu")
    assert workspace.params().mri.preprocess.views == ["sag_t2", "coronal"]
    found = used(manifest(workspace, "exams"))[
        ["label_label", "extra_site", "format", "shape_sag_t2"]
    ]
    assert found.to_numpy().tolist() == [
        ["1", "Leeds", "NIfTI NPY", "24x96x96"],
        ["0", "York", "DICOM", "24x96x96"],
    ]


def test_adding_studies_says_which_series_were_chosen(workspace, tmp_path):
    for number, data in enumerate(as_study(KNEE)):
        save(tmp_path / f"in/2/DICOM/{number}", data)
    lines = add(workspace, save(tmp_path / "in/exams.csv", "exam,label\n2,1\n")).lines
    assert 'In 1 exam, sagittal is series "PD FS", not "SAG T1".' in lines
    assert list(manifest(workspace, "exams")["format"]) == ["DICOM"]
    assert list(find_cases(tmp_path / "in/2", [*PLANES, "study"])) == ["case", "file_study"]


def test_a_study_of_both_knees_has_a_row_for_each(workspace, tmp_path):
    study = Scanner(np.random.default_rng(0)).exam(Laterality="R").exam(21, Laterality="L")
    for number, data in enumerate(study.export()):
        save(tmp_path / f"in/both/{number}", data)
    rows = "exam,label,study,Laterality\n1,1,both,Left\n2,0,both,r\n"
    add(workspace, save(tmp_path / "in/exams.csv", rows))
    prepare_data(workspace, "exams")
    prepared = read_csv(workspace.dataset("exams").prepared).set_index("side")
    assert prepared["found_used_axial"].str[:9].to_dict() == {"L": "series 21", "R": "series 11"}
    assert used(manifest(workspace, "exams"))["person"].nunique() == 1


def test_checks_name_bad_views_shapes_labels_and_copies(workspace, mrnet):
    shutil.rmtree(mrnet / "valid/coronal")
    np.save(mrnet / "train/axial/0001.npy", displayed(KNEE, "axial").T)
    shutil.copy(mrnet / "train/axial/0002.npy", mrnet / "valid/axial/0004.npy")
    save(mrnet / "train-acl.csv", "0000,0\n0001,1\n0002,0\n0003,7\n")
    add(workspace, mrnet)
    index(workspace, "mrnet")
    with pytest.raises(KneemlError) as caught:
        validate(workspace, "mrnet")
    faults = {f[:22]: f for f in str(caught.value).replace("\n    ", " ").split("\n  ")}
    assert "0003" in faults["The acl is not one of "]
    assert "0004" in faults["No exam of a split has"]
    assert "0001" in faults["The axial view has the"]
    assert "0002" in faults["One volume is given fo"]
