"""A lot of photographs: each image's verdict, an inspector's decisions, and the reports."""
