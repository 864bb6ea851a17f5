"""`jobtide job`: what one job holds and uses, and what it should request."""
