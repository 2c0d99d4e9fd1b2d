"""The CLI commands for preparing data, training, exporting, calibrating and evaluating."""
