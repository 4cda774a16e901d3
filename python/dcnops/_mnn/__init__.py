"""Edits the bytes of an MNN model in place."""
