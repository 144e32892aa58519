"""Search nightlies and commits for the one that broke a suite."""
