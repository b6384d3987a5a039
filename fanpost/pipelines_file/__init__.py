"""The YAML file of pipelines that `apply`, `export` and `test` work on."""
