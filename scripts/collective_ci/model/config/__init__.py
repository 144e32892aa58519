"""collective-ci.yml, validated."""
