"""`prep view`: a local web server for looking at stores."""
