"""Flawlight learns what sound material looks like and finds the defects in a scan."""
