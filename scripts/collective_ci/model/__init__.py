"""The vocabulary that every stage shares: config, install record, journal, verdict, history."""
