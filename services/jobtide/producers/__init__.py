"""Services that observe a scheduler, a node or a job, and publish what they see."""
