"""One capture saved in every format, by other libraries or by hand and never by rfprint."""

import hashlib
import json
import pickle
import struct
import tarfile
import zipfile
import zlib
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import soundfile


def counts(samples):
    """(samples, 2) whole numbers of 1/128, which every format holds exactly."""
    return np.round(np.stack([samples.real, samples.imag], -1) * 128).astype(np.int64)


def quantized(samples):
    return (np.clip(counts(samples), -128, 127) / 128 @ [1, 1j]).astype(np.complex64)


def stored(samples, dtype):
    dtype, values = np.dtype(dtype), counts(samples)
    if dtype.kind == "f":
        return (values / 128).astype(dtype)
    return ((values + 128 * (dtype.kind == "u")) << (8 * dtype.itemsize - 8)).astype(dtype)


def sigmf_pair(path, data, datatype="cf32_le", *, captures=(), annotations=(), **fields):
    fields = {f"core:{key}": value for key, value in fields.items()}
    document = {
        "global": {"core:datatype": datatype, "core:version": "1.0.0", **fields},
        "captures": list(captures),
        "annotations": list(annotations),
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(document))
    path.with_suffix(".sigmf-data").write_bytes(bytes(data))
    return path.with_suffix(".sigmf-meta")


def riff(*chunks):
    body = b"WAVE" + b"".join(name + struct.pack("<I", len(data)) + data for name, data in chunks)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def pcm16_format(rate):
    return b"fmt ", struct.pack("<HHIIHH", 1, 2, int(rate), 4 * int(rate), 4, 16)


def matlab_73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            value = np.atleast_2d(value).T
            if value.dtype.kind == "c":
                value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
            file[name.replace("__", "/")] = value
            file[name.replace("__", "/")].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def wisig(path, data, *, protocol=4, **more):
    content = {
        "tx_list": [f"1-{tx}" for tx in range(len(data))],
        "rx_list": [f"2-{rx}" for rx in range(len(data[0]))],
        "capture_date_list": [f"2021_03_0{day + 1}" for day in range(len(data[0][0]))],
        "equalized_list": list(range(len(data[0][0][0]))),
        "data": data,
    }
    path.write_bytes(pickle.dumps(content | more, protocol))


def smorffi(path, rows, devices):
    lines = [
        f'{device},78:21:84:93:5A:0{device},"{np.array2string(row, threshold=9999)}"\n'
        for row, device in zip(rows, devices, strict=True)
    ]
    path.write_text("Device Number,MAC_address,preamble\n" + "".join(lines))


def _raw(dtype):
    return lambda path, samples, rate: stored(samples, dtype).tofile(path)


def _sigmf(path, samples, rate):
    data = stored(samples, ">i2").tobytes()
    sigmf_pair(path, data, "ci16_be", sample_rate=rate, sha512=hashlib.sha512(data).hexdigest())


def _archive(path, samples, rate):
    meta = sigmf_pair(path.with_name(".inner"), samples.tobytes(), sample_rate=rate)
    members = {part: f"x/x{part.suffix}" for part in (meta, meta.with_suffix(".sigmf-data"))}
    mode = {".sigmf": "w", ".gz": "w:gz", ".xz": "w:xz"}.get(path.suffix)
    with tarfile.open(path, mode) if mode else zipfile.ZipFile(path, "w", 8) as archive:
        for part, name in members.items():
            (archive.add if mode else archive.write)(part, name)
            part.unlink()


def _wav(subtype, format="WAV"):
    def save(path, samples, rate):
        frames = stored(samples, "f4" if subtype == "FLOAT" else "i2")
        soundfile.write(path, frames, int(rate), subtype, format=format)

    return save


def _kiwi(path, samples, rate):
    data = stored(samples, "<i2").tobytes()
    pieces = [data[first : first + 2048] for first in range(0, len(data), 2048)]
    chunks = [chunk for piece in pieces for chunk in ((b"kiwi", bytes(10)), (b"data", piece))]
    path.write_bytes(riff(pcm16_format(rate), *chunks))


def _sdriq(bits):
    def save(path, samples, rate):
        header = struct.pack("<IQQII", int(rate), 0, 0, bits, 0)
        values = (counts(samples) << (bits - 8)).astype("<i2" if bits == 16 else "<i4")
        path.write_bytes(header + struct.pack("<I", zlib.crc32(header)) + values.tobytes())

    return save


def _tar(path, mode, members):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, BytesIO(data))


def iq_tar(path, samples, rate, channels=1, more=""):
    xml = (
        f"<RS_IQ_TAR_FileFormat><DateTime>2024-01-02T04:04:05</DateTime>"
        f"<Samples>{len(samples) // channels}</Samples><Clock unit='Hz'>{rate}</Clock>"
        f"<Format>complex</Format><DataType>int16</DataType>"
        f"<NumberOfChannels>{channels}</NumberOfChannels><DataFilename>x.int16</DataFilename>"
        f"{more}</RS_IQ_TAR_FileFormat>"
    )
    _tar(path, "w", {"x.xml": xml.encode(), "x.int16": stored(samples, "<i2").tobytes()})


def _baseband(path, samples, rate):
    header = b"BasebandVer1.0.0    " + struct.pack("<dIId", rate, 1, 1, 0)
    header += struct.pack("<IBIII", 0, 4, 4, len(samples), 1)
    path.write_bytes(header + stored(samples, "<i2").tobytes())


def _file_meta(path, samples, rate):
    """A header that GNU Radio wrote, with its rate and its count of bytes changed."""
    header = (Path(__file__).parent / "gnuradio" / "inline.dat").read_bytes()[:171]
    header = header.replace(struct.pack(">d", 250e3), struct.pack(">d", rate))
    header = header.replace(b"rx_freq", b"comment").replace(struct.pack(">Q", 1700000000), bytes(8))
    header = header.replace(struct.pack(">BQ", 11, 32), struct.pack(">BQ", 11, samples.nbytes))
    path.write_bytes(header + samples.tobytes())


def _hdf5(path, samples, rate):
    with h5py.File(path, "w") as file:
        file["run/samples"] = samples
        file.attrs["sample_rate"] = rate


def _text(line, header=""):
    def save(path, samples, rate):
        rows = (line.format(t=n / rate, i=z.real, q=z.imag) for n, z in enumerate(samples.tolist()))
        body = "\n".join(rows)
        path.write_text(header + (body.replace(".", ",") if ";" in line else body) + "\n")

    return save


SAVERS = {
    "x.cu8": _raw("u1"),
    "x.cs8": _raw("i1"),
    "x.sc16": _raw("<i2"),
    "x.cfile": _raw("<f4"),
    "x.cf64": _raw("<f8"),
    "x.sc16q11": lambda path, samples, rate: (stored(samples, "<i2") >> 4).tofile(path),
    "x.coco": lambda path, samples, rate: _tar(path, "w:bz2", {"tmp/tmpfile": samples.tobytes()}),
    "s16.sdriq": _sdriq(16),
    "s24.sdriq": _sdriq(24),
    "x.iq.tar": iq_tar,
    "x.bb": _baseband,
    "meta.dat": _file_meta,
    "x.sigmf-meta": _sigmf,
    "x.sigmf": _archive,
    "x.sigmf.gz": _archive,
    "x.sigmf.xz": _archive,
    "x.sigmf.zip": _archive,
    "u8.wav": _wav("PCM_U8"),
    "s16.wav": _wav("PCM_16"),
    "s24.wav": _wav("PCM_24"),
    "float.wav": _wav("FLOAT"),
    "rf64.wav": _wav("PCM_16", "RF64"),
    "kiwi.wav": _kiwi,
    "x.npy": lambda path, samples, rate: np.save(path, samples),
    "pairs.npy": lambda path, samples, rate: np.save(path, stored(samples, "i2")),
    "x.npz": lambda path, samples, rate: np.savez_compressed(path, iq=samples, sample_rate=rate),
    "v5.mat": lambda path, samples, rate: scipy.io.savemat(path, {"s": {"x": samples, "Fs": rate}}),
    "packed.mat": lambda path, samples, rate: scipy.io.savemat(
        path, {"x": samples, "note": "hello"}, do_compression=True
    ),
    "v73.mat": lambda path, samples, rate: matlab_73(path, s__x=samples, fs=rate),
    "x.h5": _hdf5,
    "x.csv": _text("{t:.10f},{i},{q}", "Time (s),I,Q\n"),
    "commas.txt": _text("{i};{q}"),
    "complex.txt": _text("{i}{q:+}i"),
}
