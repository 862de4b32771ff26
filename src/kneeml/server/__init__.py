"""The review page and the DICOM node, which share a folder and its databases."""
