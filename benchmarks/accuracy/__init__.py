"""Recognition and tracking accuracy on real and synthetic datasets."""
