"""What the part should look like, going by its reference scans."""
