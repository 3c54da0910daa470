"""The `Survey` record, and all that reads, writes or downloads one."""
