"""The DICOM node's `spool.db`."""

STEPS = {
    # Version 1 had one job for each set of UIDs, and did not note whose it was.
    2: """
ALTER TABLE jobs ADD COLUMN uids;
ALTER TABLE jobs ADD COLUMN patient;
UPDATE jobs SET uids = key;
CREATE INDEX by_uids ON jobs (uids)
"""
}
"""The statements that lead to each version from the one before."""
