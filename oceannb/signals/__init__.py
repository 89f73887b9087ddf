"""Signals into frames, and back."""
