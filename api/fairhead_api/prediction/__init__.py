"""Online prediction: reading a request, and the models that a process keeps in memory."""
