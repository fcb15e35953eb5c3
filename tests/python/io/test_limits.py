"""Input past a limit, or whose header claims more than it holds, is refused with 1 GB of address space."""

import bz2
import gzip
import io
import lzma
import os
import resource
import struct
import subprocess
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

import headroom

PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
FOUND = Path(__file__).parents[2] / "fuzz" / "inputs"
SOLVE = ["solve", "input"]
RULE = ["--long", "close > sma(3)"]
SWEEP = ["sweep", "input", *RULE]
ATTEND = ["attend", "input"]
COMPARE = ["probe", "--compare", "input"]
BARS = b"time,close\n1700000000,1\n1700000060,2\n"
MARKET = b"%%MatrixMarket matrix "


def run_capped(arguments, folder, cap=10**9):
    # Each thread of OpenBLAS reserves address space as it starts.
    return subprocess.run(
        [PROGRAM, *arguments],
        cwd=folder,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
        capture_output=True,
        text=True,
        timeout=120,
    )


def npy(shape):
    header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(8)


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def deflated_zeros(megabytes):
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(10**6)) + packer.flush(zlib.Z_FULL_FLUSH)
    return block * megabytes + packer.flush()


def gzipped_zeros(megabytes):
    """The checksum is wrong, but no reader gets that far."""
    return gzip.compress(b"")[:10] + deflated_zeros(megabytes) + struct.pack("<II", 0, megabytes * 10**6)


def zip_claiming(packed, size):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.csv", packed)
        entry = archive.filelist[0]
        entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, size
        buffer.getbuffer()[: len(entry.FileHeader())] = entry.FileHeader()
    return buffer.getvalue()


def zip_overlapping(method):
    """The first member's bytes are the second's header and bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(), "w") as inner, zipfile.ZipFile(buffer, "w") as outer:
        inner.writestr("b.csv", BARS)
        entry = inner.filelist[0]
        outer.writestr("a.csv", entry.FileHeader() + BARS, method, compresslevel=0)
        entry.header_offset = buffer.getvalue().index(entry.FileHeader())
        outer.filelist.append(entry)
    return buffer.getvalue()


def zstd_zeros(blocks, announced=None):
    """Each block repeats one byte 128 Ki times."""
    header = b"\0\x38" if announced is None else b"\xc0\x38" + struct.pack("<Q", announced)
    return b"\x28\xb5\x2f\xfd" + header + b"\2\0\x10\0" * (blocks - 1) + b"\3\0\x10\0"


def tar_claiming(size):
    entry = tarfile.TarInfo("a.mtx")
    entry.size = size
    return entry.tobuf() + bytes(1024)


def fields(count):
    return b",".join(b'"%d":1' % key for key in range(count))


def rule(text, *parameters):
    return ["sweep", "input", "--long", text, *(f"--param={values}" for values in parameters)]


# Each is the command, the input or what makes it, the exit code and the cause.
CASES = {
    "side": (SOLVE, MARKET + b"coordinate real general\n2147483648 1 0\n", 2, "2147483647"),
    "array": (SOLVE, MARKET + b"array real general\n99999 99999\n1\n", 2, "truncated"),
    "entries": (SOLVE, MARKET + b"coordinate real general\n9 9 9999999999\n1 1 1\n", 2, "truncated"),
    "dense": (
        [*SOLVE, "--storage", "dense"],
        MARKET + b"coordinate real general\n99999 99999 1\n1 1 1\n",
        3,
        "needs",
    ),
    "sparse": (
        SOLVE,
        MARKET + b"coordinate real general\n2000000000 2000000000 1\n1 1 1\n",
        1,
        "row 2 is zero",
    ),
    "harwell-boeing": (SOLVE, b"T\n3 1 1 1\nRUA 9 9 9999999999\n(9I2) (9I2) (9F2.0)\n", 2, "truncated"),
    "npy": (SOLVE, npy((99999, 99999)), 2, "truncated"),
    "npy header": (SOLVE, b"\x93NUMPY\2\0\xff\xff\xff\xff{", 2, "truncated"),
    "tar": (SOLVE, tar_claiming(8 * 10**9), 2, "truncated"),
    "gzip": (SOLVE, lambda: gzipped_zeros(2000), 3, "gzip trailer gives, needs 2.00 GB"),
    "gzip past 4 GiB": (SOLVE, lambda: gzip.compress(bytes(10**6)) * 5000, 3, "input needs"),
    "zstd": (SOLVE, zstd_zeros(2**16, announced=2**33), 3, "header gives, needs 8.59 GB"),
    "zstd claim": (SOLVE, zstd_zeros(1, announced=2**33), 2, "damaged"),
    "zstd without a size": (SOLVE, zstd_zeros(2**16), 3, "input needs"),
    "zstd window": (SOLVE, b"\x28\xb5\x2f\xfd\0\xa8\3\0\x10\0", 2, "window of more than 128 MiB"),
    "xz": (SOLVE, lambda: lzma.compress(bytes(10**7), preset=0) * 500, 3, "input needs"),
    "bzip2": (SOLVE, lambda: bz2.compress(bytes(10**7)) * 500, 3, "input needs"),
    "zip": (SWEEP, lambda: zip_claiming(deflated_zeros(2000), 2 * 10**9), 3, "needs 2.00 GB"),
    "zip claim": (SWEEP, zip_claiming(deflated_zeros(1), 2 * 10**9), 2, "damaged"),
    "zip overlap": (SWEEP, zip_overlapping(zipfile.ZIP_STORED), 2, "damaged"),
    "deflated overlap": (SWEEP, zip_overlapping(zipfile.ZIP_DEFLATED), 2, "damaged"),
    "json depth": (SWEEP, lambda: b"[" * 30_000_000, 2, "nested more than 64 deep"),
    "json size": (SWEEP, lambda: b"[" + b"[]," * 10_000_000, 3, "input needs"),
    "json fields": (
        SWEEP,
        b"[{" + fields(20_000) + b"}" + b',{"0":1}' * 20_000 + b"]",
        2,
        "bar 2: it has 1 of",
    ),
    "title": (SWEEP, b"title\n" * 101 + BARS, 2, "expected a header"),
    "year": (SWEEP, b"date,close\n2200-01-01,1\n", 2, "1700 to 2199"),
    "tensor header": (ATTEND, struct.pack("<Q", 99_000_000) + b"{}", 2, "truncated"),
    "tensor": (
        ATTEND,
        safetensors(b'{"q":{"dtype":"U8","shape":[9999999999],"data_offsets":[0,9999999999]}}'),
        2,
        "truncated",
    ),
    "tensor depth": (ATTEND, lambda: safetensors(b'{"q":' + b"[" * 30_000_000), 2, "nested more than 64"),
    "tensor header size": (ATTEND, lambda: safetensors(b'{"q":[' + b"[]," * 10_000_000), 3, "needs"),
    "probe size": (COMPARE, b" " * 1_000_001, 2, "larger than 1 MB"),
    "probe depth": (COMPARE, b"[" * 65, 2, "nested too deeply"),
    "probe fields": (COMPARE, b"{" + fields(90_000) + b"}", 2, "too many fields"),
    "shard": (["merge", "input"], b"headroom sweep\n" + struct.pack("<IQI", 1, 2**40, 0), 2, "truncated"),
    "shard trades": (["merge", "input"], (FOUND / "saved/too-many-trades.shard").read_bytes, 2, "damaged"),
    "shards": ([*SWEEP, "--shard", "1/1000001", "-o", "out"], BARS, 2, "the limit is 1000000"),
    "rule length": (rule("close > 1" + "+1" * 1000), BARS, 2, "the limit is 2000"),
    "rule depth": (rule("(" * 17 + "close > 1" + ")" * 17), BARS, 2, "nested more than 16"),
    "length": (rule("close > sma(100000001)"), BARS, 2, "1 to 100000000"),
    "timeframes": (rule("close@2m + close@3m + close@4m > close@5m + close@6m"), BARS, 2, "4 timeframes"),
    "values": (rule("close > n", "n=0:100000000"), BARS, 2, "more than 100000000 values"),
    "grid": (rule("close > n * m", "n=1:10001", "m=1:10000"), BARS, 2, "the limit is 100000000"),
    "two long ranges": (rule("close > n * m", "n=1:100000000", "m=1:100000000"), BARS, 2, "the limit is"),
    "windows": ([*SWEEP, "--walk-forward", "1001"], BARS, 2, "1000"),
}


@pytest.mark.parametrize(("arguments", "contents", "code", "cause"), CASES.values(), ids=CASES)
def test_it_is_refused_with_the_cause(tmp_path, arguments, contents, code, cause):
    (tmp_path / "input").write_bytes(contents() if callable(contents) else contents)
    result = run_capped(arguments, tmp_path)
    assert cause in result.stderr
    assert result.returncode == code


def test_values_that_do_not_fit_in_memory_are_refused(tmp_path):
    (tmp_path / "input").write_bytes(BARS)
    result = run_capped(rule("close > n", "n=1:100000000"), tmp_path, cap=8 * 10**8)
    assert "the list of a parameter's values needs 800 MB" in result.stderr
    assert result.returncode == 3


def test_the_cap_leaves_room_for_ordinary_work(tmp_path):
    (tmp_path / "input").write_bytes(gzip.compress(BARS))
    assert run_capped(SWEEP, tmp_path).returncode == 0
