# Three servers on one PostgreSQL, at ports 50051 to 50053.

x-database: &database
  GAITWAY_DATABASE: postgresql://gaitway@postgres/gaitway
  PGPASSFILE: /passwords/database/pgpass

services:
  gaitway:
    # /data holds the admin key and the certificate that all share. Each has its own /replica.
    command: [gaitway, serve, --data-dir, /replica]
    deploy:
      replicas: 3
    depends_on:
      first-start:
        condition: service_completed_successfully
    environment:
      <<: *database
      GAITWAY_TLS_SELF_SIGNED: "false"
      GAITWAY_TLS_CERT: /data/tls/certificate.pem
      GAITWAY_TLS_KEY: /data/tls/key.pem
    networks: [default, database]
    ports: !override
      - ${GAITWAY_PUBLISH_ON:-127.0.0.1}:50051-50053:50051
    volumes:
      - /replica
      - database-password:/passwords/database:ro

  first-start:
    extends:
      file: compose.yaml
      service: gaitway
    command: [python, /opt/deploy/first_start.py]
    restart: "no"
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy
    environment: *database
    networks: [database]
    ports: !reset []
    volumes:
      - database-password:/passwords/database:ro

  postgres:
    image: postgres:17-bookworm
    # A recycled WAL segment would retain the data of erased subjects.
    command: [postgres, -c, wal_recycle=off]
    restart: unless-stopped
    logging:
      driver: local
    depends_on:
      passwords:
        condition: service_completed_successfully
    environment:
      POSTGRES_USER: gaitway
      POSTGRES_PASSWORD_FILE: /passwords/password
    healthcheck:
      # Check over TCP, since the image's temporary initialization server does not listen on it.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gaitway]
      interval: 5s
      retries: 24
    networks: [database]
    volumes:
      - database-password:/passwords:ro
      - postgres:/var/lib/postgresql/data

networks:
  database:
    internal: true

volumes:
  postgres:
