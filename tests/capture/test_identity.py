"""A case's fingerprint."""

import hashlib
import os
import shutil

from PIL import Image

from recon.capture import remembered
from recon.capture.identity import case_fingerprint
from recon.capture.settings import CaptureSettings


def test_an_edit_in_the_middle_of_an_uncompressed_mask_is_noticed(tiny_case, tmp_path):
    case, mask, prints = shutil.copytree(tiny_case, tmp_path / "case"), Image.new("L", (400, 400)), set()
    (case / "mask" / "000.png").unlink()
    for shade in (0, 255):
        mask.paste(shade, (150, 150, 250, 250))
        mask.save(case / "mask" / "000.bmp")
        prints.add(case_fingerprint(case, CaptureSettings()))
    assert len(prints) == 2


def test_the_fingerprint_that_runs_have_stored_stays_the_same(tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.jpg").write_bytes(bytes([number]) * 9)
    assert case_fingerprint(tmp_path, CaptureSettings()).startswith("5d0d4649c661d9f9")


def test_a_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    reads, digest, file = [], hashlib.file_digest, tmp_path / "photo.jpg"
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: reads.append(1) or digest(*arguments))
    monkeypatch.setattr(remembered, "_SETTLED_SECONDS", -1)
    file.write_bytes(b"first")
    assert (first := remembered.fingerprint([file])) == remembered.fingerprint([file]) and len(reads) == 1
    file.write_bytes(b"other")
    os.utime(file, (0, 0))
    assert remembered.fingerprint([file]) != first
