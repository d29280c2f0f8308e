"""Files and folders to results: naming, atomic writes, resuming and progress."""
