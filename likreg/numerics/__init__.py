"""Arrays, linear algebra and threads. Nothing here knows of statistics or of tables."""
