"""Keys, and what each project has asked for."""
