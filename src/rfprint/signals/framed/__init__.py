"""What the families whose frames open with a sync word share. docs/architecture.md has a guide."""
