# The test servers, for those who prefer containers. docs/contributing.md has the variables to set.
services:
  postgres:
    image: postgres:18
    command: [-c, max_connections=400, -c, wal_level=logical, -c, max_prepared_transactions=10]
    environment: {POSTGRES_HOST_AUTH_METHOD: trust}
    ports: ["127.0.0.1:5432:5432"]
  mysql:
    image: mysql:8.4
    command: [--max-connections=400]
    environment: {MYSQL_ALLOW_EMPTY_PASSWORD: "yes"}
    ports: ["127.0.0.1:3306:3306"]
  mariadb:
    image: mariadb:10.11
    command: [--max-connections=400]
    environment: {MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: "yes"}
    ports: ["127.0.0.1:3307:3306"]
  rabbitmq:
    image: rabbitmq:4
    ports: ["127.0.0.1:5672:5672"]
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
  nats:
    image: nats:2
    command: [--jetstream]
    ports: ["127.0.0.1:4222:4222"]
  redis:
    image: redis:8
    command: [--appendonly, "yes", --appendfsync, always]
    ports: ["127.0.0.1:6379:6379"]
