import numpy as np
import pytest
import scipy.io
import scipy.signal

from rfprint.bursts import Bursts, Window
from rfprint.dsp import degrade, normalize_energy
from rfprint.signals import wifi
from rfprint.support.errors import RfprintError
from tests.wifi.air import data_frame, detect, noise, scene, sent

WHOLE = Window(0, 320)


def table(rng, *, rate, before, size, count=40, **options):
    truth = scene(
        [sent(data_frame(rng), mcs=0)] * count, rng, rate=rate, lead=900, gap=900, **options
    )
    firsts = np.round(truth.starts).astype(int) - before
    rows = truth.samples[firsts[:, None] + np.arange(size)]
    return Bursts.from_rows(rows, sample_rate=rate, tabular=True), truth.starts - firsts, truth


@pytest.mark.parametrize(
    ("rate", "before", "size", "window"),
    [
        (20e6, 0, 320, WHOLE),
        (30e6, 777, 2500, WHOLE),
        (25e6, 0, 256, Window(0, 205)),
        (20e6, 0, 288, Window(0, 288)),
        (20e6, -32, 288, Window(33, 287)),
    ],
    ids=["exact", "within a frame", "short field and a little", "no end", "no beginning"],
)
def test_table_rows_are_synchronised(rng, rate, before, size, window):
    rows, starts, truth = table(
        rng, rate=rate, before=before, size=size, snr_db=20, carrier_hz=400e3
    )
    bursts = wifi.synchronize(rows)
    assert bursts.start == pytest.approx(starts, abs=0.1)
    assert bursts.carrier_hz == pytest.approx(truth.carriers_hz, abs=1500)
    assert bursts.snr_db.mean() == pytest.approx(20, abs=0.6)
    found, _ = wifi.default_window(bursts, rate=20e6)
    assert found == pytest.approx(window, abs=1)
    assert wifi.rows_hold_preambles(rows)
    assert wifi.equalized(bursts, window=found).shape == (len(rows), found.length)


def test_rows_of_other_signals_are_kept_but_not_taken_for_preambles(rng):
    tone = np.exp(2j * np.pi * np.arange(205) / 16)
    rows = [noise(rng, 400), np.zeros(320), np.zeros(0), noise(rng, 5), tone]
    bursts = wifi.synchronize(Bursts.from_rows(rows, sample_rate=20e6))
    assert np.isfinite([bursts.start, bursts.carrier_hz, bursts.snr_db]).all()
    assert np.isfinite(wifi.condition(bursts, rate=20e6, window=WHOLE)).all()
    assert not any(wifi.has_preambles(row[None], 20e6) for row in rows)


def test_real_preambles_at_30_ms(real_data):
    rows = scipy.io.loadmat(real_data / "wifi/preambles_30M.mat", simplify_cells=True)
    bursts = wifi.synchronize(Bursts.from_rows(rows["lenovo_1"]["raw"], sample_rate=30e6))
    assert np.mean(np.abs(bursts.start) < 1) > 0.99
    assert np.mean(np.abs(bursts.carrier_hz - 11.7e3) < 1e3) > 0.98
    assert wifi.default_window(bursts, rate=20e6)[0] == WHOLE


def test_a_tables_dc_comes_from_its_idle_lead(rng):
    for before, expected in ((60, 0.03), (0, np.nan)):
        rows, _, _ = table(rng, rate=20e6, before=before, size=400, snr_db=20)
        dc = wifi.synchronize(rows.with_samples(rows.samples + np.complex64(0.03))).dc
        np.testing.assert_allclose(dc, expected, atol=0.015)


def test_added_noise_keeps_known_columns_and_renews_the_rest(rng):
    truth = scene([sent(data_frame(rng))] * 150, rng, rate=40e6, carrier_hz=400e3, echoes=True)
    clean = detect(truth.samples + np.complex64(0.3), 40e6)
    noisy = degrade(clean, snr_db=0, rng=rng)
    bursts = wifi.synchronize(noisy.replace(start=0, carrier_hz=0))
    for name in ("dc", "snr_db", "noise_power", "sender", "length"):
        assert np.array_equal(bursts.columns[name], noisy.columns[name])
    assert np.mean(np.abs(bursts.start - clean.start) < 2) > 0.98
    assert 500 < np.std(bursts.carrier_hz - clean.carrier_hz) < 2000


def test_unknown_and_low_rates_are_refused():
    for rate, cause in ((np.nan, "unknown"), (2e6, "cannot hold")):
        with pytest.raises(RfprintError, match=cause):
            wifi.synchronize(Bursts.from_rows([wifi.ideal_preamble()], sample_rate=rate))


def test_conditioning_is_the_papers_filter_whatever_the_carrier_phase_and_level(rng):
    ideal = wifi.ideal_preamble()
    numerator, denominator = scipy.signal.ellip(4, 0.5, 20, 8.865e6, fs=20e6)
    expected = normalize_energy(scipy.signal.lfilter(numerator, denominator, ideal))
    received = np.pad(70j * ideal * np.exp(2j * np.pi * 0.01 * np.arange(320)), 40) + 3
    bursts = Bursts.from_rows([received], sample_rate=20e6, start=40, carrier_hz=200e3, dc=3)
    conditioned = wifi.condition(bursts, rate=20e6, window=WHOLE)
    assert conditioned.dtype == np.complex64
    np.testing.assert_allclose(conditioned[0], expected, atol=1e-5)
    _, response = scipy.signal.freqz(numerator, denominator, 2 * np.pi * np.fft.fftfreq(205))
    assert wifi.noise_response(bursts, rate=20e6, length=205) == pytest.approx(
        abs(response), abs=1e-5
    )


def test_equalising_removes_the_channel_and_keeps_an_iq_image(rng):
    frame = sent(data_frame(rng))
    plain, skewed = (
        detect(scene([wave] * 40, rng, snr_db=40, echoes=True).samples)
        for wave in (frame, frame + 0.1 * frame.conj())
    )

    def scatter(waveforms):
        return np.median((np.abs(waveforms - waveforms.mean(0)) ** 2).sum(1))

    flat = wifi.equalized(plain, window=WHOLE)
    assert scatter(flat) < 0.05 * scatter(wifi.condition(plain, rate=20e6, window=WHOLE))
    difference = wifi.equalized(skewed, window=WHOLE).mean(0) - flat.mean(0)
    assert np.linalg.norm(difference) == pytest.approx(0.1, abs=0.03)
