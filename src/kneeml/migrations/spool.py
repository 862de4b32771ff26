"""The DICOM node's `spool.db`."""

import sqlite3


def _add_patients(db: sqlite3.Connection) -> None:
    """Version 1 had one job for each set of UIDs, and did not note whose it was."""
    db.execute("ALTER TABLE jobs ADD COLUMN uids")
    db.execute("ALTER TABLE jobs ADD COLUMN patient")
    db.execute("UPDATE jobs SET uids = key")
    db.execute("CREATE INDEX by_uids ON jobs (uids)")


MIGRATIONS = {1: _add_patients}
