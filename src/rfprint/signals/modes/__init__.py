"""Mode S replies and ADS-B squitters at 1090 MHz."""
