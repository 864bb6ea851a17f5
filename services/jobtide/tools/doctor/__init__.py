"""`jobtide doctor`: checks of every connection, topic and permission."""
