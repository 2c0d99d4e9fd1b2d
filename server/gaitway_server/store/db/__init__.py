"""The encrypted SQL database: backends, schema, transactions, encryption and row access."""
