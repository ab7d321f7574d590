"""DICOM and DICONDE: a folder with a file for each slice, or one file of many frames."""
