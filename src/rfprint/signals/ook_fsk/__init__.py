"""Sensors and remote controls: on-off and frequency-shift keying in any line code."""
