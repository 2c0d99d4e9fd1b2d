"""Write bundles from training runs and imported checkpoints."""
