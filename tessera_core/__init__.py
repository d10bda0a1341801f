"""What the proof apps stand on."""
