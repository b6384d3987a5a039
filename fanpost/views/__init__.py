"""The API's answers, laid out for people."""
