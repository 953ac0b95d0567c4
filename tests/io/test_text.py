import numpy as np
import pytest

from rfprint import RfprintError, io
from rfprint.io import text

ROWS = [0.5 - 0.25j, -1.5 + 2j, 0.125 + 0j]
SPOILT_CELLS = ["#N/A", "#DIV/0!", "#NV", "#¡VALOR!", "####", "Err:502", "n/a", "", "about 3"]


def read(tmp_path, content, **options):
    (tmp_path / "a.txt").write_bytes(content.encode())
    return io.read(tmp_path / "a.txt", **options)


@pytest.mark.parametrize(
    "content",
    [
        "0.5,-0.25\n-1.5,2\n0.125,0",
        "\ufeffI,Q\r\n0.5,-0.25\r\n-1.5,2\r\n0.125,0\r\n",
        "0.5\t-0.25\r-1.5\t2\r0.125\t0\r",
        "  5.0e-01  -2.5E-01\n -1.5   2\n\n 0.125 0\n",
        "0,5;-0,25\n-1,5;2\n0,125;0\n",
        "0,5\t-0,25\n-1,5\t2\n0,125\t0\n",
        "0,5 -0,25\n-1,5 2\n0,125 0\n",
        '"0,5","-0,25"\n"-1,5",2\n"0,125",0\n',
        '"I"|"Q"\n"0.5"|"−0.25"\n"−1.5"|"2"\n"0.125"|"0"\n',
        "Run 7, 2 m\n\nQ,I,\n-0.25,0.5,\n,,\n2,-1.5,\n0,0.125,\nEnd of data\n",
        "% made by MATLAB\n0.5, -0.25\n% pause\n-1.5, 2 # loud\n0.125, 0\n",
        "I,Q\n0.5,-0.25\nI,Q\n-1.5,2\n0.125,0\n",
        ",real,imag\n0,0.5,-0.25\n1,-1.5,2\n2,0.125,0\n",
        "# Q,I\n-0.25 0.5\n2 -1.5\n0 0.125\n",
        ",0,1\n0,0.5,-0.25\n1,-1.5,2\n2,0.125,0\n",
        "1 0.5 -0.25\n2 -1.5 2\n3 0.125 0\n",
        "when,I,Q,mag\n12:00:01,0.5,-0.25,1\n12:00:02,-1.5,2,3\n12:00:03,0.125,0,1\n",
        "0.5-0.25i\n-1.5+2i\n0.125\n",
        "0.5 - 0.25i\n-1.5 + 2i\n0.125 + 0i\n",
        "0,5-0,25i\n-1,5+2i\n0,125+0i\n",
        " (5e-01-2.5e-01j)\n (-1.5+2j)\n (0.125+0j)\n",
        "0.5+-0.25j\n-1.5+2j\n0.125+0j\n",
        "(0.5,-0.25)\n(-1.5,2)\n(0.125,0)\n",
        "n,signal\n0,0.5-0.25i\n1,-1.5+2i\n2,0.125+0i\n",
    ],
)
def test_layouts(content, tmp_path):
    capture = read(tmp_path, content)
    assert capture.samples.tolist() == ROWS
    assert capture.sample_rate is None


@pytest.mark.parametrize(
    ("header", "step", "rate"),
    [
        ("t,I,Q", 1 / 30e6, 30e6),
        ("", 1 / 30.72e6, 30.72e6),
        ("Time (µs),I,Q", 0.05, 20e6),
        ("Time,A,B\n(ms),(mV),(mV)", 0.004, 250e3),
        ("", 0.05, None),
        ("index,I,Q", 1, None),
        ("# Sample rate: 2,4 MS/s", 1, 2.4e6),
        ("Sampling Frequency (MHz),20\nPoints,900", 1, 20e6),
        ("; fs = 1,000,000", 1, 1e6),
        ("Sample\u00a0rate,250000\nn,I,Q", 1, 250e3),
        ('"Sample rate","2,4 MS/s"\n"n","I","Q"', 1, 2.4e6),
    ],
)
def test_rate_from_times_or_the_header(header, step, rate, tmp_path):
    rows = "".join(f"{n * step:.9f},{n % 7 - 3},{n % 5}\n" for n in range(900))
    capture = read(tmp_path, f"{header}\n{rows}")
    assert (capture.sample_rate, capture.sample_count) == (rate, 900)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,2\n3,4\n5,x\n7,8\n", "line 3"),
        ("1,oops\n3,4\n5,6\n7,8\n", "line 1"),
        *((f"I,Q\n{cell},2\n3,4\n7,8\n", "line 2") for cell in SPOILT_CELLS),
        *((f"I,Q\n1,2\n3,4\n5,6\n{cell},8\n", "line 5") for cell in SPOILT_CELLS),
        *((f"t,I,Q\n{cell},1,2\n1,3,4\n2,7,8\n", "line 2") for cell in SPOILT_CELLS),
        ('"1,234",888\n"-2,001",912\n', "thousands"),
        ('t,I,Q\n0.001,"1,234",888\n0.002,"-2,001",912\n', "thousands"),
        ("I\tQ\n\uff0d\uff11\uff11\t-44\n3\t4\n5\t6\n", "line 2"),
        ("\uff0d\uff11\uff11\t-44\n3\t4\n5\t6\n", "line 1"),
        ("Q,I\nlost,2\n\n3,4\n5,6\n", "line 2"),
        ("1.234;888\n-2.001;912\n", "thousands"),
        ("1,2\n3,4\n5,6,7\n7,8\n", "line 3"),
        ("1;2\n3;4\n;6\n7;8\n", "line 3"),
        ("1,2\n3,4\nlost\n7,8\n", "line 3"),
        ("1,2\n3,4\n5,6\n7", "line 4"),
        ("t,I,Q\n,1,2\n1,3,4\n2,5,6\n", "line 2"),
        ("1,2\n3,(4)\n5,6\n", "line 2"),
        ("0.5\n0.25\n", "not IQ"),
        ("-0,25\n0,05\n1,5\n", "not IQ"),
        ("time,volts\n0,3\n1,2\n", "not IQ"),
        ("magnitude,phase\n1,3\n1,2\n", "variable="),
        ("9,2,3,4\n1,6,7,8\n", "variable="),
        ("I1,Q1,I2,Q2\n9,2,3,4\n1,6,7,8\n", "channel="),
        ("1,234;888\n-2,001;912\n", "thousands"),
        ("no numbers here", "no rows of numbers"),
    ],
)
def test_refusals(content, cause, tmp_path):
    with pytest.raises(RfprintError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("row", ["{0}us,{1},{2}", "{0} µs;{1};{2}", "{3:.6f} s {1} {2}"])
def test_units_in_the_time_cells(row, tmp_path):
    rows = [row.format(4 * n, n % 7 - 3, n % 5 - 2, n * 4e-6) for n in range(99)]
    capture = read(tmp_path, "\n".join(rows))
    assert (capture.sample_rate, capture.samples[1]) == (250e3, -2 - 1j)


@pytest.mark.parametrize("mark", [",", ";", "\t", " "])
def test_quoted_settings(mark, tmp_path):
    rows = [("Sample rate", 250000), ("Frequency", 868300000), ("Q", "I"), (1, 2), (3, 4)]
    capture = read(tmp_path, "".join(f'"{left}"{mark}"{right}"\n' for left, right in rows))
    assert (capture.sample_rate, capture.center_frequency) == (250e3, 868.3e6)
    assert capture.samples.tolist() == [2 + 1j, 4 + 3j]


@pytest.mark.parametrize("mark", [".", ",", " ", "\u00a0", "\u202f", "'"])
def test_settings_with_thousands_separators(mark, tmp_path):
    header = "Sample rate;250_000\nFrequency;868_300_000 Hz\n".replace("_", mark)
    capture = read(tmp_path, f"{header}0,5;1,5\n-0,5;2,5\n")
    assert (capture.sample_rate, capture.center_frequency) == (250e3, 868.3e6)


@pytest.mark.parametrize(
    "setting",
    [
        *("Frequency;868.300 MHz", "Frequency (MHz);868,300", "Frequency;868 300 kHz"),
        *("Frequency;868.300.000,00", "Frequency;868,300,000.00", "Frequency;868300000.000"),
    ],
)
def test_decimals_in_a_setting_are_not_taken_for_thousands(setting, tmp_path):
    assert read(tmp_path, f"{setting}\n0,5;1,5\n-0,5;2,5\n").center_frequency == 868.3e6


def test_an_empty_quoted_column_at_the_end(tmp_path):
    assert read(tmp_path, '"I","Q",""\n"1","2",""\n"3","4",""\n').samples.tolist() == [
        1 + 2j,
        3 + 4j,
    ]


@pytest.mark.parametrize("setting", ["# Frequency: 868300000", "Frequency 868.3MHz"])
def test_a_setting_of_two_words_is_no_heading_of_two_columns(setting, tmp_path):
    capture = read(tmp_path, f"{setting}\n1 2\n3 -4\n")
    assert (capture.center_frequency, capture.samples.tolist()) == (868.3e6, [1 + 2j, 3 - 4j])


def test_thousands_are_noticed_in_a_burst_long_after_the_start(tmp_path):
    with pytest.raises(RfprintError, match="thousands"):
        read(tmp_path, "12;-7\n" * 5000 + "640;-1.234\n")


def test_columns_by_option(tmp_path):
    content = "I1,Q1,I2,Q2\n9,2,3,4\n1,6,7,8\n"
    for options in ({"channel": 1}, {"variable": "3,4"}, {"variable": "i2, q2"}):
        assert read(tmp_path, content, **options).samples.tolist() == [3 + 4j, 7 + 8j]


def test_pieces_join_and_lines_are_counted_across_them(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_PIECE_CHARACTERS", 50)
    rows = "I Q\n" + "".join(f"{n % 9} {-n}\n" for n in range(300))
    np.testing.assert_array_equal(read(tmp_path, rows).samples.imag, -np.arange(300))
    with pytest.raises(RfprintError, match="line 302"):
        read(tmp_path, rows + "1 1e99\n")


def test_the_scratch_file_goes_with_its_capture(tmp_path):
    capture = read(tmp_path, "1,2\n")
    scratch = capture.source.path
    assert scratch.exists()
    del capture
    assert not scratch.exists()


def test_a_spreadsheet_error_is_not_taken_for_a_comment(tmp_path):
    content = "".join("#N/A,3\n" if row == 50 else f"{row % 7},-1\n" for row in range(99))
    with pytest.raises(RfprintError, match="line 51"):
        _ = read(tmp_path, content).samples
