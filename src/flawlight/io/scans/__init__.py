"""Readers and writers for CT volumes."""
