"""Write the files with which a repository starts."""
