"""Input pipelines, which are built here and run by the server."""
