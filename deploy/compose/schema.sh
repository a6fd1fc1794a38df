#!/bin/sh
# Creates Temporal's two databases, or brings them up to the server's version. SQL_* says where.
set -eu

migrate() {
	temporal-sql-tool --database "$1" create-database
	temporal-sql-tool --database "$1" setup-schema --version 0.0
	temporal-sql-tool --database "$1" update-schema --schema-name "postgresql/v12/$2"
}

migrate temporal temporal
migrate temporal_visibility visibility
