"""The emitters that are not enrolled: sorting them, keeping their bursts, and naming them."""
