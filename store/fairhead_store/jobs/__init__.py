"""The job queue: submitting, claiming and finishing jobs, and the workers that run them."""
