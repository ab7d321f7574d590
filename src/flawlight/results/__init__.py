"""A result's folder: what it keeps of an inspection, its record of decisions, and its revisions."""
