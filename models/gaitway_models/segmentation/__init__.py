"""Person segmentation: the mask, boxes and knee position of one person in one frame."""
