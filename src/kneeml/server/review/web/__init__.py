"""`kneeml review`: the server, and the page in `page/`."""
