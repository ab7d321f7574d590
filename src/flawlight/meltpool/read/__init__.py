"""A printer's layer files, read as samples."""
