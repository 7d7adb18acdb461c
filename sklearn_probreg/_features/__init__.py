"""The transformers."""
