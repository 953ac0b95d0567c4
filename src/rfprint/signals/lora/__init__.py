"""LoRa preambles, at every spreading factor and the three usual bandwidths."""
