"""The stages of a conversion, as plain functions over the catalog. `run` has them in their order."""
