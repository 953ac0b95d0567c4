"""What a watch remembers, and the file that holds it."""
