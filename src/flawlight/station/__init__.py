"""The station: jobs, their inboxes and their results, in a browser."""
