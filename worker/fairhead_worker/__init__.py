"""The Celery worker. It supervises one training process per job, and never imports torch."""
