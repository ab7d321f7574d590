"""The workbench: a local server and its pages, on which an inspector reviews a result."""
