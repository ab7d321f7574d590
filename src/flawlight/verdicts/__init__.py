"""From measured defects and a drawing's rules to accept, reject or review."""
