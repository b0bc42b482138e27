"""Where labels come from, other than a tool's files: folders, patterns, tables, records and arrays."""
