"""The command reads what Python's own packers write, in the C locale and with no program to call."""

import io
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import headroom

PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
MATRIX = b"2,0\n0,4\n"


def solve(path):
    (path.parent / "b.csv").write_text("1\n1\n")
    return subprocess.run(
        [PROGRAM, "solve", path.name, "b.csv", "--device", "cpu", "-o", "-"],
        cwd=path.parent,
        env={"LC_ALL": "C", "PATH": ""},
        capture_output=True,
        encoding="utf-8",
    )


def assert_solved(path):
    result = solve(path)
    assert result.stdout.split() == ["0.5", "0.25"], result.stderr


def assert_refused(path, cause):
    result = solve(path)
    assert cause in result.stderr
    assert result.returncode == 2


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return path


def write_tar(path, files, mode="w", layout=tarfile.PAX_FORMAT):
    with tarfile.open(path, mode, format=layout, encoding="utf-8") as archive:
        for name, contents in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    return path


@pytest.mark.parametrize("method", ["STORED", "DEFLATED", "BZIP2", "LZMA"])
def test_a_zip_of_any_method(tmp_path, method):
    assert_solved(write_zip(tmp_path / "a", {"a.csv": MATRIX}, getattr(zipfile, f"ZIP_{method}")))


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("layout", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_of_any_layout(tmp_path, mode, layout):
    files = {"größe/._größe.csv": b"fork", "größe/notes": b"x", "größe/größe.csv": MATRIX}
    assert_solved(write_tar(tmp_path / "a", files, mode, layout))


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_a_name_keeps_its_letters(tmp_path, write):
    assert_refused(write(tmp_path / "a", {"行列é.csv": b"1,2\n3\n"}), "a:行列é.csv, line 2")


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(6, 1, "'a.csv' needs a password"), (8, 9, "a method that libarchive lacks")],
)
def test_a_zip_that_cannot_be_opened(tmp_path, offset, value, cause):
    path = write_zip(tmp_path / "a", {"a.csv": MATRIX})
    data = bytearray(path.read_bytes())
    data[offset] = data[data.index(b"PK\1\2") + offset + 2] = value
    path.write_bytes(data)
    assert_refused(path, cause)


def test_a_stored_member_is_checked(tmp_path):
    path = write_zip(tmp_path / "a", {"a.csv": MATRIX}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(MATRIX, b"3" + MATRIX[1:]))
    assert_refused(path, "damaged")


def test_numpys_archive_of_one_array(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", np.diag([2.0, 4]))
    assert_solved(tmp_path / "a.npz")


@pytest.mark.parametrize("layout", ["csr", "coo", "dia", "mat"])
def test_the_advice_converts_scipys_and_matlabs_files(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    matrix = scipy.sparse.diags([2.0, 4])
    if layout == "mat":
        scipy.io.savemat("A.mat", {"A": matrix})
    else:
        scipy.sparse.save_npz("A.npz", matrix.asformat(layout))
    (saved,) = tmp_path.iterdir()
    message = solve(saved).stderr
    eval(message[message.index("scipy.io.mmwrite") :])
    assert_solved(tmp_path / "A.mtx")
