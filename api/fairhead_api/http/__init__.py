"""HTTP plumbing that all routes share: error responses, body checks and the request log."""
