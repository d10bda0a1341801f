"""Gains, deciles, profit, calibration and swap sets, all from one more drawing of the weights."""
