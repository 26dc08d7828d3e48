"""One module for each kind of job, and the stages that they share."""
