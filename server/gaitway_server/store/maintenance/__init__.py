"""Backup, restore, verification, key rotation and bundle upgrades."""
