"""What the API and the worker share: settings, records, blobs and the queue."""
