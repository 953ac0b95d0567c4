"""Bluetooth LE: legacy advertisements on the LE 1M PHY, from the air to the radio's flaws."""
