"""`kneeml listen`: a DICOM node that answers into the study that an image came from."""
