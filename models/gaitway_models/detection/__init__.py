"""Person detection, and the selection of image regions to run it on."""
