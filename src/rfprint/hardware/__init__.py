"""A radio's flaws: applied for the simulator, and estimated for the physical method."""
