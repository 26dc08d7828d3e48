"""The statistics behind the confidence intervals. Nothing here knows a particular metric."""
