"""The compiled loops behind the array functions."""
