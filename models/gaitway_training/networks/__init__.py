"""The networks. Clips are [N, T, C, H, W] throughout, and embeddings [N, P, D]."""
