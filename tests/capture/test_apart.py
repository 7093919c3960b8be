import os
import shutil
import sys

import pytest

from benchmarks.formats import views_of, write_format
from recon.errors import InputError, ReconstructionError
from recon.loading.load import load_capture
from recon.posing.apart import call_apart


def test_the_child_has_no_torch(tmp_path):
    listing = tmp_path / "modules"
    code = f"import sys, recon.posing.mapping; open({str(listing)!r}, 'w').write(' '.join(sys.modules))"
    call_apart(exec, code)
    assert not {"torch", "numba"} & set(listing.read_text().split())


@pytest.mark.parametrize(("work", "argument", "cause"), [(int, "x", "invalid literal"), (os._exit, 9, "status 9")])
def test_a_failure_or_a_crash_is_named(work, argument, cause):
    with pytest.raises(ReconstructionError, match=f"COLMAP failed .*{cause}"):
        call_apart(work, argument)


def test_without_pycolmap_only_posing_is_refused(scene, tmp_path, monkeypatch):
    case = write_format(views_of(scene), "colmap", tmp_path / "case")
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    assert len(load_capture(case)) == 14
    shutil.rmtree(case / "sparse")
    with pytest.raises(InputError, match=r"needs pycolmap.*sparse/0"):
        load_capture(case)
