"""Noise that is correlated in time: white, plus a serial process, plus a drifting trend."""
