"""Initializes the state that replicas share: the database, its keys and the TLS certificate."""

from gaitway_server.security.admin_key import ensure_admin_key
from gaitway_server.security.tls import load_server_credentials
from gaitway_server.settings import read_settings
from gaitway_server.store import Store, StoreLocation

if __name__ == "__main__":
    settings = read_settings()
    location = StoreLocation(settings.data_dir, settings.database, settings.encryption_key_file)
    with Store.open(location, settings.bundle) as store:
        ensure_admin_key(store, settings, None)
    load_server_credentials(settings)
