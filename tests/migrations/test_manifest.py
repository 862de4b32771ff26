from kneeml.data.exclusions import left_out
from kneeml.data.manifest import read_manifest
from tests.helpers import save

RELEASED = """case,person,split,reason,digest
a.png,1,train,,10
b.png,1,train,duplicate: of a.png,10
c.png,,,unreadable: the file is damaged,
d.png,2,val,"copies with different labels: d.png, e.png",20
e.png,3,val,"copies with different labels: d.png, e.png",20
notes.pdf,,,not part of a case,
"""


def test_a_released_manifests_reasons_get_their_codes_and_are_counted_without_names(tmp_path):
    manifest = read_manifest(save(tmp_path / "manifest.csv", RELEASED))
    codes = ["", "duplicate", "unreadable", "copies_differ", "copies_differ", "other"]
    assert list(manifest["reason_code"]) == codes
    assert left_out(manifest) == {
        "copies with different labels": 2,
        "duplicate": 1,
        "unreadable": 1,
        "not part of a case": 1,
    }
