"""The Gaitway server: RPCs, storage, authorization, audit log and metrics."""
