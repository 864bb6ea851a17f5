"""`jobtide report`: a report of finished jobs."""
