"""Model bundles and their manifests."""
