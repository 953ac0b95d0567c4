"""From a source to labelled bursts, and whether the receiver can hear."""
