-- Drop the second list of versions. The greatest in retry_schema is the one that the schema has.
DROP TABLE retry_migration;
